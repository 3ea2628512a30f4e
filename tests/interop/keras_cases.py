"""Keras code that runs on either backend. `python keras_cases.py BACKEND FILE [PATTERN]` pickles its results.

TensorFlow runs each case eagerly. tailrace runs it eagerly and compiled, layers with an unknown batch size.
"""

# The rows of the tables are code, which cannot be wrapped.
# ruff: noqa: E501
import importlib
import os
import pickle
import re
import sys
import traceback
import warnings

import numpy as np


def normal(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype("float32")


def whole(top, *shape):
    return np.random.default_rng(top).integers(0, top, shape).astype("int32")


def unit(*shape):
    return np.random.default_rng(len(shape)).uniform(0.05, 0.95, shape).astype("float32")


ROWS, SERIES, IMAGES, VOLUMES = normal(4, 6), normal(3, 7, 4), normal(2, 7, 6, 4), normal(2, 5, 4, 4, 2)
TOKENS = np.array([[3, 1, 0, 2, 0], [0, 0, 4, 4, 1], [2, 2, 3, 0, 0]], "int32")
PHOTOS = unit(2, 7, 6, 3)
EMBED = "Embedding(5, 4, mask_zero=True)"

# Each is a list of layers for `Sequential`. A layer with several inputs gets a list of arrays.
LAYERS = [
    (ROWS, "Dense(5, 'relu', kernel_regularizer='l2', activity_regularizer='l1'), Dense(3, 'softmax')"),
    (ROWS, "Dense(5), PReLU(), LeakyReLU(0.1), ELU(0.5), ReLU(2.0, 0.1, 0.2), Softmax()"),
    (ROWS, "Dropout(0.0), GaussianNoise(0.0), RepeatVector(2), Permute((2, 1)), Reshape((3, 4)), Flatten()"),
    (ROWS, "Normalization(mean=1.0, variance=2.0), Rescaling(0.5, 1.0), UnitNormalization()"),
    (ROWS, "Discretization([-1.0, 0.0, 1.0]), CategoryEncoding(4, 'count')"),
    (SERIES, "EinsumDense('abc,cde->abde', (7, 2, 3), bias_axes='de', activation='gelu')"),
    (SERIES, "Conv1D(3, 3, padding='causal', dilation_rate=2), MaxPooling1D(2, padding='same')"),
    (SERIES, "DepthwiseConv1D(3, 2, 'same', 2), SeparableConv1D(3, 2), GlobalMaxPooling1D()"),
    (SERIES, "Conv1DTranspose(3, 3, 2), AveragePooling1D(3, 2, 'same'), UpSampling1D(), Cropping1D()"),
    (
        IMAGES,
        "Conv2D(6, 3, 2, 'same', groups=2), ZeroPadding2D(), MaxPooling2D(3, 2), GlobalAveragePooling2D()",
    ),
    (
        IMAGES,
        "DepthwiseConv2D(3, depth_multiplier=2, dilation_rate=2), SeparableConv2D(3, 2, padding='same')",
    ),
    (IMAGES, "Conv2DTranspose(3, 3, 2, 'same'), AveragePooling2D(3, 2, 'same'), UpSampling2D()"),
    (IMAGES, "Conv2DTranspose(3, 2, 3), UpSampling2D(interpolation='bilinear'), Cropping2D(1)"),
    (IMAGES, "Conv2DTranspose(2, 3, 2, 'same', output_padding=1), Conv2DTranspose(2, 3, dilation_rate=2)"),
    (IMAGES, "AdaptiveAveragePooling2D((3, 4)), AdaptiveMaxPooling2D(2)"),
    (VOLUMES, "Conv3D(3, 2, padding='same'), MaxPooling3D(), Conv3DTranspose(2, 2, 2), AveragePooling3D(2)"),
    (IMAGES, "BatchNormalization(momentum=0.5), Conv2D(4, 1), GroupNormalization(2)"),
    (SERIES, "LayerNormalization(), Dense(3), RMSNormalization(), SpectralNormalization(Dense(2))"),
    (
        PHOTOS,
        "Resizing(5, 9, crop_to_aspect_ratio=True), CenterCrop(4, 4), Resizing(3, 6, pad_to_aspect_ratio=True)",
    ),
    (SERIES, "SimpleRNN(3, return_sequences=True), LSTM(4, return_sequences=True), GRU(3)"),
    (SERIES, "Bidirectional(LSTM(3, return_sequences=True)), GRU(3, reset_after=False, go_backwards=True)"),
    (SERIES, "RNN([LSTMCell(3), GRUCell(2)], return_sequences=True), TimeDistributed(Dense(2))"),
    (SERIES[:, :3], "LSTM(2, unroll=True, use_bias=False)"),
    (VOLUMES, "ConvLSTM2D(2, 2, padding='same')"),
    (TOKENS, f"{EMBED}, LSTM(3, return_sequences=True), GlobalAveragePooling1D()"),
    (TOKENS, f"{EMBED}, Bidirectional(GRU(3, return_sequences=True)), SimpleRNN(2)"),
    (SERIES * (SERIES[..., :1] > 0), "Masking(), GRU(2, return_sequences=True, go_backwards=True)"),
    ([SERIES, SERIES[:, :5]], "lambda x: MultiHeadAttention(2, 3)(*x, use_causal_mask=True)"),
    ([SERIES, SERIES[:, :5]], "lambda x: GroupQueryAttention(3, 4, 2)(*x)"),
    (TOKENS, f"{EMBED}, lambda x: MultiHeadAttention(2, 3)(x, x)"),
    ([SERIES, SERIES[:, :5]], "lambda x: Add()([Attention(True)(x), AdditiveAttention()(x)])"),
    (
        [ROWS, -(ROWS**2)],
        "lambda x: Concatenate()([f(x) for f in (Multiply(), Maximum(), Average(), Dot(1, True))])",
    ),
]
OPTIMIZERS = [
    *(
        f"{name}(0.1)"
        for name in "Adadelta Adafactor Adagrad Adam AdamW Adamax Ftrl Lamb Lion Muon Nadam".split()
    ),
    "RMSprop(0.1, momentum=0.5, centered=True)",
    "SGD(0.1, momentum=0.9, nesterov=True, clipvalue=0.1)",
    "Adam(schedules.CosineDecay(0.1, 5, warmup_target=0.2, warmup_steps=2), amsgrad=True, clipnorm=0.1)",
    "SGD(schedules.PiecewiseConstantDecay([1], [0.1, 0.2]), global_clipnorm=0.1, weight_decay=0.1)",
    "SGD(0.1, gradient_accumulation_steps=2, use_ema=True, ema_overwrite_frequency=2)",
    "LossScaleOptimizer(SGD(0.1), dynamic_growth_steps=2)",
]
LABELS, SCORES = whole(3, 6), unit(6, 3)
HOT, WEIGHTS = np.eye(3, dtype="float32")[LABELS], unit(6)
LOSSES = [
    *(
        (HOT, f"{name}()")
        for name in """
        BinaryCrossentropy BinaryFocalCrossentropy CategoricalCrossentropy CategoricalFocalCrossentropy
        CategoricalHinge CosineSimilarity Hinge Huber KLDivergence LogCosh MeanAbsoluteError
        MeanAbsolutePercentageError MeanSquaredError MeanSquaredLogarithmicError Poisson SquaredHinge
        """.split()
    ),
    (HOT, "BinaryCrossentropy(True, 0.1)"),
    (HOT, "CategoricalCrossentropy(True, 0.1)"),
    (HOT, "Dice(axis=1)"),
    (HOT, "Tversky(axis=1)"),
    (LABELS, "SparseCategoricalCrossentropy()"),
    (LABELS, "SparseCategoricalCrossentropy(True, ignore_class=1)"),
    (LABELS, "CategoricalGeneralizedCrossEntropy()"),
    (LABELS, "Circle()"),
]
METRICS = [
    *(
        (HOT, f"{name}()")
        for name in """
        Accuracy BinaryAccuracy BinaryCrossentropy CategoricalAccuracy CategoricalCrossentropy CategoricalHinge
        CosineSimilarity F1Score Hinge KLDivergence LogCoshError MeanAbsoluteError MeanAbsolutePercentageError
        MeanSquaredError MeanSquaredLogarithmicError Poisson R2Score RootMeanSquaredError SquaredHinge
        PearsonCorrelation ConcordanceCorrelation AUC Precision Recall TruePositives FalseNegatives
        """.split()
    ),
    (HOT, "AUC(curve='PR', multi_label=True, num_labels=3)"),
    (HOT, "Precision(top_k=1)"),
    (HOT, "PrecisionAtRecall(0.4)"),
    (HOT, "SensitivityAtSpecificity(0.4)"),
    (HOT, "TopKCategoricalAccuracy(2)"),
    (HOT, "OneHotMeanIoU(3)"),
    (LABELS, "SparseCategoricalAccuracy()"),
    (LABELS, "SparseCategoricalCrossentropy()"),
    (LABELS, "SparseTopKCategoricalAccuracy(2)"),
]

# Expressions in `keras.ops` over these arrays.
OPERANDS = {
    "a": normal(3, 4),
    "b": normal(3, 4)[::-1] * 2,
    "u": unit(3, 4),
    "v": normal(4),
    "t": normal(2, 3, 4),
    "i": whole(4, 3, 4),
    "j": whole(3, 4),
    "m": normal(3, 4) > 0,
    "s": (normal(3, 4) @ normal(3, 4).T + np.eye(3)).astype("float32"),
    "n": np.array([[1, np.nan, -np.inf], [np.inf, -2, 0]], "float32"),
    "p": PHOTOS,
    "x": IMAGES,
    "w": normal(24),
}
OPS = [
    *(
        ", ".join(f"{name}({operands})" for name in names.split())
        for operands, names in [
            (
                "u",
                "arccos arcsin arcsinh arctan arctanh cos cosh sin sinh tan tanh exp expm1 exp2 log log2 log10",
            ),
            (
                "u",
                "log1p sqrt rsqrt reciprocal cbrt erf erfc erfinv i0 sinc deg2rad rad2deg lgamma logsumexp",
            ),
            (
                "a",
                "abs fabs ceil floor trunc round sign signbit square negative real imag conj isreal angle copy",
            ),
            (
                "a",
                "relu relu6 sigmoid sparse_sigmoid tanh_shrink softplus softsign soft_shrink sparse_plus silu",
            ),
            (
                "a",
                "squareplus log_sigmoid leaky_relu hard_sigmoid hard_silu elu selu gelu celu glu hard_tanh",
            ),
            (
                "a",
                "hard_shrink softmax log_softmax sparsemax normalize rms_normalization layer_normalization",
            ),
            ("n", "isnan isinf isfinite isposinf isneginf nan_to_num nanmax nanmin nanargmax nanargmin"),
            ("a", "nansum nanmean nanprod nanstd nanvar nanmedian nancumsum nancumprod corrcoef cov"),
            ("a", "sum prod mean var std max min amax amin ptp median average argmax argmin cumsum cumprod"),
            (
                "i",
                "sum prod mean var max argmax cumsum count_nonzero square sqrt abs sign bitwise_not bincount",
            ),
            ("m", "sum mean all any max cumsum logical_not nonzero where"),
            ("t, axis=1", "sum mean max argmax sort argsort flip cumsum diff median softmax trapezoid norm"),
            ("a", "ravel transpose fliplr flipud rot90 tril triu diag diagonal trace ones_like zeros_like"),
            (
                "a, b",
                "add subtract multiply divide divide_no_nan floor_divide mod fmod maximum minimum fmax fmin",
            ),
            (
                "a, b",
                "arctan2 hypot logaddexp logaddexp2 heaviside copysign isclose allclose kron outer vdot inner",
            ),
            ("a, b", "append equal not_equal less less_equal greater greater_equal cdist"),
            (
                "i, j",
                "bitwise_and bitwise_or bitwise_xor left_shift right_shift gcd lcm isin logical_xor power",
            ),
            ("i, 2.5", "add multiply divide maximum less power float_power"),
            ("[a, b]", "concatenate stack hstack vstack dstack column_stack"),
            ("7", "bartlett blackman hamming hanning eye identity tri arange zeros ones"),
            ("s", "cholesky cholesky_inverse det inv logdet slogdet lu_factor pinv matrix_rank"),
        ]
    ),
    "matmul(t, v), matmul(v, transpose(a)), dot(t, transpose(a)), tensordot(t, a), einsum('abc,bc->ab', t, a)",
    "cross(s, s[::-1]), cross(a[:, :2], s), vander(v), correlate(w, v, 'same'), diag(v, -1), diagflat(v)",
    "take(a, j - 2, 1), take(a, i), take_along_axis(a, i[:1] - 1, 1), repeat(a, 2, 0), repeat(v, j), tile(v, [2, 2])",
    "pad(a, 1, constant_values=2), pad(a, ((1, 0), (2, 3)), 'reflect'), pad(a, ((1, 2), (0, 3)), 'symmetric')",
    "roll(a, 1), roll(a, (1, 2), (0, 1)), split(a, [1, 3], 1), array_split(a, 3, 1), hsplit(a, 2), unstack(a)",
    "moveaxis(t, 0, -1), swapaxes(t, 0, 2), expand_dims(a, (0, -1)), squeeze(a[None]), broadcast_to(v, (2, 4))",
    "linspace(0, 1, 5), linspace(v, 1, 3, False, axis=1), logspace(0, 2, 3), geomspace(1, 8, 4), arange(1, 2, 0.3)",
    "full((2,), 3), full_like(i, 2), eye(3, 4, 1), meshgrid(v, w), kaiser(5, 2.0), ldexp(a, i), round(a, 1)",
    "quantile(t, [0.2, 0.7], (0, 2), keepdims=True), percentile(a, 30, 1, 'nearest'), average(a, 1, abs(v))",
    "searchsorted(sort(v), a), digitize(a, [-1.0, 0.5]), histogram(w, 4), unravel_index(i, (2, 2)), top_k(a, 2)",
    "unique(i, return_inverse=True, return_counts=True), in_top_k(j[:3], a, 2), bincount(j, v), view(a, 'int16')",
    "where(m, a, 0), select([m, a > -1], [a, b]), clip(a, -0.5, 0.5), threshold(a, 0.1, 2.0), gammainc(u, u)",
    "one_hot(i, 4, 1), multi_hot(i, 5), moments(t, [0, 1]), psnr(a, b, 2.0), polar(u, a), nextafter(a, b)",
    "segment_sum(v, j, 4), segment_max(v, j), segment_min(v, j), segment_prod(v, j), extract_sequences(w, 5, 3)",
    "scatter(j[:, None], v, [3]), scatter_update(a, [[0, 1]], [5.0]), scatter_update(a, [[0]], v[None], 'mul')",
    "slice(a, [1, j[0]], [2, 2]), slice_update(a, [1, j[0]], b[:1, :2]), switch(j[1], [sin, cos], a)",
    "cond(a[0, 0] > 0, lambda: a, lambda: b), while_loop(lambda k, y: k < 3, lambda k, y: (k + 1, y * b), (0, a))",
    "fori_loop(0, 3, lambda k, y: y + a[k], v), scan(lambda c, y: (c + y, c * y), v, a, reverse=True)",
    "map(lambda y: y * v, a), vectorized_map(sum, a), associative_scan(add, w)",
    "grad(lambda y: sum(sin(y) * y))(a), jvp(lambda y: y * y, (a,), (b,)), stop_gradient(a)",
    "fft((a, b)), fft2((a, b)), ifft2((a, b)), rfft(w), irfft((a, b)), stft(w, 6, 2, 8), istft(stft(w, 8, 2, 8), 8, 2, 8)",
    "solve(s, a), solve_triangular(s, v[:3]), lstsq(transpose(a), v), matrix_power(s, -3), eigh(s)[0], abs(qr(a)[1])",
    "svd(a)[1], norm(a), norm(a, 'nuc'), norm(a, 1), norm(v, 3), norm(t, -2, (1, 2), True), norm(v, float('inf'))",
    "dot_product_attention(x, x, x, is_causal=True), unfold(x, 2, padding=1), fold(unfold(x, 2), (6, 4), 2)",
    "depth_to_space(x, 2), space_to_depth(x[:, :6], 2), space_to_depth(x, 2, 'channels_first')",
    "ctc_loss(i[:2, :2] % 3 + 1, x[:, :, 0], [2, 1], [7, 5]), ctc_decode(x[:, :, 0], [7, 5])",
    "image.rgb_to_grayscale(p), image.hsv_to_rgb(p), image.rgb_to_hsv(p), image.resize(p[0], (4, 9), 'bicubic')",
    "image.affine_transform(p[0], array([1, 0.2, 0.7, 0.1, 0.9, -1.2, 0, 0])), image.extract_patches(p, 2)",
    "image.affine_transform(p[0], w[:8] * array([1.0] * 6 + [0, 0]), 'nearest', 'reflect')",
    "image.map_coordinates(a, t * 3, 1, 'mirror'), image.map_coordinates(a, t * 3, 0), image.sobel_edges(p)",
    "image.gaussian_blur(p, (3, 5), (1.0, 2.0)), image.scale_and_translate(a, (5, 3), u[0, :2] + 1, v[:2], (0, 1), 'cubic')",
    "image.perspective_transform(p[0], [[0, 0], [0, 5], [5, 0], [5, 5]], [[0.5, 0], [0, 4.0], [5, 1], [4, 5]])",
]

TEXTS = ["The cat sat.", "A dog, the DOG sat down!", "", "café cat"]
WORDS, NUMBERS = np.array([["b", "a", ""], ["b", "zz", "c"]]), np.array([[7, 3, 3], [0, 99, 7]])
# Each layer is adapted to its data unless it has a vocabulary.
VOCABULARIES = [
    (TEXTS, "TextVectorization()"),
    (TEXTS, "TextVectorization(6, output_sequence_length=4, standardize=lambda x: tf.strings.upper(x))"),
    (TEXTS, "TextVectorization(ngrams=2, output_mode='tf_idf')"),
    (TEXTS, "TextVectorization(20, split='character', output_mode='multi_hot', pad_to_max_tokens=True)"),
    (WORDS, "StringLookup(max_tokens=4, mask_token='', output_mode='count')"),
    (WORDS, "StringLookup(vocabulary=['a', 'b'], output_mode='one_hot')"),
    (NUMBERS, "StringLookup(vocabulary=['a', 'b', 'c'], invert=True)"),
    (NUMBERS, "IntegerLookup(num_oov_indices=2, max_tokens=5, mask_token=0)"),
    (WORDS, "StringLookup(max_tokens=5, num_oov_indices=3)"),
    (NUMBERS, "IntegerLookup(vocabulary=[7, 3], output_mode='multi_hot')"),
]


def fill(variables):
    for k, variable in enumerate(variables):
        values = np.random.default_rng(k).standard_normal(variable.shape) / 3
        variable.assign((np.abs(values) if "variance" in variable.name else values).astype("float32"))


def layer_case(tf, keras, wrap, data, text):
    arrays = data if isinstance(data, list) else [data]
    inputs = [keras.Input(x.shape[1:], dtype=x.dtype.name) for x in arrays]
    y = inputs if isinstance(data, list) else inputs[0]
    for layer in eval(f"[{text}]", vars(keras.layers).copy()):
        y = layer(y)
    model = keras.Model(inputs, y)
    fill(model.weights)

    def run(*xs):
        sources = [*model.trainable_weights, *(x for x in xs if x.dtype.is_floating)]
        with tf.GradientTape() as tape:
            tape.watch(sources[len(model.trainable_weights) :])
            y = model(list(xs), training=True)
            loss = tf.reduce_sum(tf.sin(tf.cast(y, tf.float32))) + sum(model.losses)
        gradients = tape.gradient(loss, sources, unconnected_gradients="zero")
        return y, [tf.convert_to_tensor(g) for g in gradients], model(list(xs))

    if tf.__name__ == "tensorflow" and re.search(r"Transpose\([^)]*dilation_rate", text):
        # TensorFlow's own kernel takes a dilation only with oneDNN, which not every processor gets.
        run = tf.function(run, jit_compile=True)
    specs = [tf.TensorSpec((None, *x.shape[1:]), x.dtype) for x in arrays]
    return wrap(run, input_signature=specs)(*map(tf.constant, arrays)), model.get_weights()


def optimizer_case(tf, keras, wrap, text):
    optimizer = eval(text, vars(keras.optimizers).copy())
    weights = [keras.Variable(normal(4, 3), name="kernel"), keras.Variable(normal(3), name="bias")]

    @wrap
    def step():
        with tf.GradientTape() as tape:
            loss = optimizer.scale_loss(tf.reduce_sum(tf.sin(tf.gather(weights[0], [3, 0, 2]) * weights[1])))
        optimizer.apply(tape.gradient(loss, weights), weights)

    for _ in range(4):
        step()
    return [weight.numpy() for weight in weights]


def loss_case(tf, keras, wrap, labels, text):
    loss = eval(text, vars(keras.losses).copy())

    @wrap
    def run(scores):
        with tf.GradientTape() as tape:
            tape.watch(scores)
            value = loss(labels, scores, WEIGHTS)
        return value, tape.gradient(value, scores)

    return run(tf.constant(SCORES))


def metric_case(tf, keras, wrap, labels, text):
    metric = eval(text, vars(keras.metrics).copy())
    weights = (
        WEIGHTS[:, None] if re.search("AUC|Precision|Recall|Positives|Negatives|Spec", text) else WEIGHTS
    )
    run = wrap(lambda scores: metric(labels, scores, sample_weight=weights))
    return run(tf.constant(SCORES)), run(tf.constant(1 - SCORES))


def vocabulary_case(tf, keras, wrap, data, text):
    layer, x = eval(text, vars(keras.layers) | {"tf": tf}), tf.constant(data)
    if "vocabulary" not in text:
        layer.adapt(tf.data.Dataset.from_tensor_slices(x).batch(3))
    run = wrap(lambda x: layer(x), input_signature=[tf.TensorSpec([None, *x.shape[1:]], x.dtype)])
    return run(x), layer(x[1]), np.array(layer.get_vocabulary())


def op_case(tf, keras, wrap, text):
    names = [name for name in OPERANDS if re.search(rf"\b{name}\b", text)]
    run = wrap(lambda *operands: eval(f"[{text}]", vars(keras.ops) | dict(zip(names, operands))))
    return run(*(tf.constant(OPERANDS[name]) for name in names))


CASES = {
    **{f"layer {text}": (layer_case, data, text) for data, text in LAYERS},
    **{f"optimizer {text}": (optimizer_case, text) for text in OPTIMIZERS},
    **{f"loss {text}": (loss_case, labels, text) for labels, text in LOSSES},
    **{f"metric {text}": (metric_case, labels, text) for labels, text in METRICS},
    **{f"vocabulary {text}": (vocabulary_case, data, text) for data, text in VOCABULARIES},
    **{f"ops {text}": (op_case, text) for text in OPS},
}


def main(backend, path, pattern=""):
    os.environ.update(KERAS_BACKEND=backend, KERAS_ALLOW_UNOFFICIAL_BACKEND="1")
    tf = importlib.import_module(backend)
    keras, modes = tf.keras, {"eager": lambda function, **_: function}
    if backend == "tailrace":
        modes["compiled"] = tf.function
        warnings.simplefilter("error", tf.FallbackWarning)
    results = {}
    for name, (case, *arguments) in CASES.items():
        for mode, wrap in modes.items() if re.search(pattern, name) else ():
            try:
                results[name, mode] = [
                    np.asarray(x) for x in keras.tree.flatten(case(tf, keras, wrap, *arguments))
                ]
            except Exception:
                results[name, mode] = traceback.format_exc()
    with open(path, "wb") as file:
        pickle.dump(results, file)


if __name__ == "__main__":
    main(*sys.argv[1:])
