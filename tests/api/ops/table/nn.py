"""Activations, losses, convolution, pooling, the other parts of networks, and stateless random draws."""

import numpy as np
import scipy.signal
import scipy.special
from api.ops.rows import ALL, FLOATS, INDICES, NUMBERS, REALS, SIGNED, WIDE_FLOATS, Index, Row, T

X = T()
LOGITS, CHANCES = T("... C"), T("... C", 0.1, 1, then=lambda p: p / p.sum(-1, keepdims=True), gradient=False)
IMAGES, SOME_IMAGES, FILTERS = T("b H+2 W+3 3"), T("B H+2 W+3 3"), T("3 2 3 F")
# TensorFlow rounds some constants to float32, even for float64.
NARROW = ("float32", "float16", "bfloat16")
EXPLICIT = [[0, 0], [1, 2], [0, 1], [0, 0]]
SEED = T("2", 0, 1000, "int64")
OTHER_NUMBERS = "random values match only in distribution"


def correlate(x, w):
    images = [
        [scipy.signal.correlate(one, w[..., i], "valid", "direct") for i in range(w.shape[-1])] for one in x
    ]
    return np.moveaxis(np.array(images)[..., 0], 1, -1)


def pooled(combine):
    return lambda x: combine(np.lib.stride_tricks.sliding_window_view(x, (3, 2), (1, 2))[:, ::2], (-2, -1))


def transposed(name, strides, padding):
    """Make a row's call that takes a convolution's result back to the shape of its input."""

    def call(tf, x, w):
        y = getattr(tf.nn, name.removesuffix("_transpose"))(x, w, strides, padding)
        return getattr(tf.nn, name)(y, w, tf.shape(x), strides, padding)

    return call


def drawn(name, call, *inputs, dtypes=WIDE_FLOATS, gradients=0):
    return Row(name, call, SEED, *inputs, dtypes=dtypes, gradients=gradients, differs=OTHER_NUMBERS)


ACTIVATIONS = [
    Row("nn.relu", X, dtypes=FLOATS + SIGNED, like=lambda x: np.maximum(x, 0)),
    Row("nn.relu6", T(high=9), dtypes=FLOATS + INDICES, like=lambda x: np.clip(x, 0, 6)),
    Row("nn.leaky_relu", X, alpha=0.25, dtypes=FLOATS + INDICES, like=lambda x: np.maximum(x, x / 4)),
    Row("nn.crelu", T("a b c"), axis=1, like=lambda x: np.maximum(np.concatenate([x, -x], 1), 0)),
    Row("nn.elu", X, like=lambda x: np.where(x < 0, np.expm1(x), x)),
    Row("nn.selu", X),
    Row("nn.softsign", X, like=lambda x: x / (1 + abs(x))),
    Row("nn.silu nn.swish", X, like=lambda x: x * scipy.special.expit(x)),
    Row("nn.swish", X, beta=1.7),
    Row("nn.gelu", X, dtypes=NARROW, like=lambda x: x * scipy.special.ndtr(x)),
    Row("nn.gelu", X, dtypes=NARROW, approximate=True),
    Row("nn.softmax", T("... c"), like=lambda x: scipy.special.softmax(x, -1)),
    Row("nn.softmax", T("a b c"), axis=0, like=lambda x: scipy.special.softmax(x, 0)),
    Row("nn.log_softmax", LOGITS, like=lambda x: scipy.special.log_softmax(x, -1)),
    Row("nn.log_softmax", T("a b c"), axis=-2, like=lambda x: scipy.special.log_softmax(x, 1)),
]

LOSSES = [
    Row(
        "nn.softmax_cross_entropy_with_logits",
        CHANCES,
        LOGITS,
        like=lambda p, x: -(p * scipy.special.log_softmax(x, -1)).sum(-1),
    ),
    Row(
        "nn.softmax_cross_entropy_with_logits",
        lambda tf, z, x: tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(z, 1), x, axis=1),
        T("a C b"),
        T("a C b"),
        gradients=1,
    ),
    Row(
        "nn.sparse_softmax_cross_entropy_with_logits",
        Index("...", "C"),
        LOGITS,
        like=lambda i, x: -np.take_along_axis(scipy.special.log_softmax(x, -1), i[..., None], -1)[..., 0],
    ),
    Row(
        "nn.sigmoid_cross_entropy_with_logits",
        T(low=0, high=1),
        X,
        like=lambda z, x: np.logaddexp(0, x) - x * z,
    ),
    Row("nn.weighted_cross_entropy_with_logits", T(low=0, high=1), X, T("", 0.5, 3)),
    Row("nn.log_poisson_loss", T(low=0, high=5), X, compute_full_loss=True, tolerance=2),
    Row("nn.l2_loss", X, like=lambda x: (x * x).sum() / 2),
]

# TensorFlow gives wrong shapes for an empty batch, so tests/api/nn/test_nn.py covers that.
CONVOLUTIONS = [
    Row("nn.conv2d", SOME_IMAGES, FILTERS, strides=1, padding="VALID", like=correlate),
    Row("nn.conv2d", T("B H W C"), T("K L C F"), strides=[2, 3], padding="SAME"),
    Row("nn.conv2d", T("B H W 3"), FILTERS, strides=1, padding="SAME", dilations=[1, 2, 3, 1]),
    Row("nn.conv2d", SOME_IMAGES, FILTERS, strides=[1, 2, 1, 1], padding=EXPLICIT, dtypes=(*FLOATS, "int32")),
    Row("nn.conv2d", T("B 3 H W"), FILTERS, strides=[1, 1, 2, 1], padding="SAME", data_format="NCHW"),
    Row("nn.conv2d", T("A B H W 3"), FILTERS, strides=2, padding="SAME"),
    Row("nn.conv2d", T("B H W 6"), T("3 2 3 2*F"), strides=2, padding="SAME"),
    Row("nn.conv2d", T("B H W 3"), T("2 2 1 6"), strides=1, padding="SAME"),
    Row("nn.conv1d", T("B W 3"), T("K 3 F"), stride=2, padding="SAME"),
    Row("nn.conv1d", T("B 3 W+4"), T("3 3 F"), stride=1, padding="VALID", data_format="NCW", dilations=2),
    Row("nn.conv3d", T("B D H W 2"), T("2 3 1 2 F"), strides=[1, 2, 1, 2, 1], padding="SAME"),
    Row("nn.convolution", T("B W+4 2"), T("3 2 F"), dilations=[2]),
    Row("nn.atrous_conv2d", T("B H W 3"), FILTERS, rate=2, padding="SAME"),
    Row("nn.depthwise_conv2d", T("B H W C"), T("3 2 C M"), strides=[1, 2, 2, 1], padding="SAME"),
    Row("nn.depthwise_conv2d", T("B H+4 W+2 3"), FILTERS, strides=[1] * 4, padding="VALID", dilations=[2, 2]),
    Row("nn.depthwise_conv2d", SOME_IMAGES, FILTERS, strides=[1] * 4, padding=EXPLICIT),
    Row("nn.separable_conv2d", SOME_IMAGES, T("2 2 3 2"), T("1 1 6 F"), strides=[1] * 4, padding="SAME"),
    Row(
        "nn.conv2d_transpose", transposed("conv2d_transpose", strides=2, padding="SAME"), SOME_IMAGES, FILTERS
    ),
    Row(
        "nn.conv2d_transpose",
        transposed("conv2d_transpose", strides=[3, 2], padding="VALID"),
        SOME_IMAGES,
        FILTERS,
    ),
    Row(
        "nn.conv2d_transpose",
        lambda tf, y, w: tf.nn.conv2d_transpose(y, w, [2, 5, 4, 3], 2, [[0, 0], [1, 1], [0, 1], [0, 0]]),
        T("2 3 2 F"),
        FILTERS,
    ),
    Row(
        "nn.conv1d_transpose",
        transposed("conv1d_transpose", strides=2, padding="SAME"),
        T("B W 2"),
        T("3 2 F"),
    ),
    Row(
        "nn.conv3d_transpose",
        transposed("conv3d_transpose", strides=[1, 2, 2, 2, 1], padding="SAME"),
        T("B D H W 2"),
        T("2 1 3 2 F"),
    ),
    Row(
        "nn.conv_transpose",
        lambda tf, y, w: tf.nn.conv_transpose(y, w, [2, 7, 3], 2),
        T("2 4 F"),
        T("K 3 F"),
    ),
    Row(
        "nn.atrous_conv2d_transpose",
        lambda tf, y, w: tf.nn.atrous_conv2d_transpose(y, w, [2, 7, 6, 3], 2, "VALID"),
        T("2 3 4 F"),
        FILTERS,
    ),
]

POOLING = [
    Row(
        "nn.max_pool2d",
        IMAGES,
        ksize=[3, 2],
        strides=[2, 1],
        padding="VALID",
        dtypes=REALS,
        like=pooled(np.max),
    ),
    Row("nn.max_pool2d", T("b H W c"), ksize=3, strides=2, padding="SAME"),
    Row("nn.max_pool2d", IMAGES, ksize=3, strides=1, padding=EXPLICIT),
    Row("nn.max_pool2d", T("b c H W"), ksize=[1, 1, 2, 3], strides=2, padding="SAME", data_format="NCHW"),
    Row("nn.max_pool", T("b H W 2*C"), ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID"),
    Row("nn.max_pool", T("b W c"), ksize=2, strides=2, padding="SAME"),
    Row("nn.max_pool1d", T("b W+2 c"), ksize=3, strides=1, padding="VALID"),
    Row("nn.max_pool3d", T("b D H W 2"), ksize=2, strides=[1, 2, 1], padding="SAME"),
    Row("nn.avg_pool2d", IMAGES, ksize=[3, 2], strides=[2, 1], padding="VALID", like=pooled(np.mean)),
    Row("nn.avg_pool", T("b H W c"), ksize=3, strides=2, padding="SAME"),
    Row("nn.avg_pool1d", T("b c W"), ksize=4, strides=1, padding="SAME", data_format="NCW"),
    Row("nn.avg_pool3d", T("b D H W 2"), ksize=2, strides=2, padding="SAME"),
    Row("nn.pool", IMAGES, window_shape=[2, 2], pooling_type="MAX", dilations=[2, 3]),
    Row("nn.pool", T("b W c"), window_shape=[3], pooling_type="AVG", strides=[2], padding="SAME"),
]

LAYERS = [
    Row("nn.bias_add", T("a ... c"), T("c"), dtypes=NUMBERS, like=np.add),
    Row("nn.bias_add", T("a c h w"), T("c"), data_format="NCHW", like=lambda x, b: x + b[:, None, None]),
    # As in TensorFlow, the variance treats the mean as a constant, which is right only to first order.
    Row("nn.moments", T("A b C"), axes=[0, 2], gradients=1, like=lambda x: (x.mean((0, 2)), x.var((0, 2)))),
    Row("nn.moments", T("a B"), axes=-1, keepdims=True, gradients=1),
    Row(
        "nn.weighted_moments", lambda tf, x, w: tf.nn.weighted_moments(x, [0], w), T("A b"), T("A 1", 0.5, 2)
    ),
    Row(
        "nn.batch_normalization",
        *(T("... c"), T("c"), T("c", 0.5, 3), T("c"), T("c")),
        variance_epsilon=0.01,
        tolerance=2,
        like=lambda x, mean, variance, offset, scale: (x - mean) / np.sqrt(variance + 0.01) * scale + offset,
    ),
    Row("nn.batch_normalization", X, T("*"), T("*", 0.5, 3), offset=None, scale=None, variance_epsilon=0.01),
    Row("nn.lrn", T("b H W C"), depth_radius=1, bias=2.0, alpha=0.5, beta=0.75),
    Row("nn.embedding_lookup", T("N d"), Index("...", "N"), dtypes=ALL, like=lambda table, ids: table[ids]),
    Row("nn.embedding_lookup", T("N D E"), Index("k", "N", "int64"), max_norm=4.0),
    Row(
        "nn.embedding_lookup",
        lambda tf, first, second, ids: tf.nn.embedding_lookup([first, second], ids),
        *(T("N+1 d"), T("N d"), Index("a b", "2*N+1")),
    ),
    Row("nn.space_to_depth", T("b 2*h 2*w c"), block_size=2, dtypes=ALL),
    Row("nn.depth_to_space", T("b h w 9*c"), block_size=3, dtypes=ALL),
    Row("nn.dropout", X, rate=0.0, like=lambda x: x),
]

DRAWS = [
    drawn(
        "nn.experimental.stateless_dropout",
        lambda tf, seed, x: tf.nn.experimental.stateless_dropout(x, 0.3, seed),
        X,
        dtypes=FLOATS,
        gradients=2,
    ),
    drawn(
        "random.stateless_normal",
        lambda tf, seed, x: tf.random.stateless_normal(tf.shape(x), seed, x, 2 * x, x.dtype),
        X,
        dtypes=FLOATS,
        gradients=2,
    ),
    drawn(
        "random.stateless_truncated_normal",
        lambda tf, seed, x: tf.random.stateless_truncated_normal(tf.shape(x), seed, 1, x, x.dtype),
        X,
        gradients=2,
    ),
    drawn(
        "random.stateless_parameterized_truncated_normal",
        lambda tf, seed, x: tf.random.stateless_parameterized_truncated_normal(
            tf.shape(x), seed, x, x, -x, 2 * x
        ),
        T(low=0.5, high=2),
    ),
    drawn(
        "random.stateless_uniform",
        lambda tf, seed, x: tf.random.stateless_uniform(tf.shape(x), seed, x, 5, x.dtype),
        X,
        dtypes=FLOATS,
        gradients=2,
    ),
    drawn(
        "random.stateless_uniform",
        lambda tf, seed, x: tf.random.stateless_uniform([9], seed, x, 1000, x.dtype),
        T(""),
        dtypes=INDICES,
    ),
    drawn(
        "random.experimental.stateless_shuffle",
        lambda tf, seed, x: tf.random.experimental.stateless_shuffle(x, seed),
        X,
        dtypes=ALL,
        gradients=2,
    ),
    drawn(
        "random.stateless_categorical",
        lambda tf, seed, x: tf.random.stateless_categorical(x, 5, seed),
        T("a C"),
    ),
    drawn(
        "random.stateless_gamma",
        lambda tf, seed, x: tf.random.stateless_gamma(tf.shape(x), seed, x, dtype=x.dtype),
        T(low=0.2),
    ),
    drawn(
        "random.stateless_poisson",
        lambda tf, seed, x: tf.random.stateless_poisson(tf.shape(x), seed, x),
        T(low=0, high=30),
    ),
    drawn(
        "random.stateless_binomial",
        lambda tf, seed, n, p: tf.random.stateless_binomial(tf.shape(n), seed, n, p),
        T(low=0, high=50, then=np.round),
        T(low=0, high=1),
    ),
    drawn("random.split", lambda tf, seed: tf.random.split(seed, 3), dtypes=["int64"]),
    drawn("random.fold_in", lambda tf, seed, n: tf.random.fold_in(seed, n), T(""), dtypes=INDICES),
]

ROWS = ACTIVATIONS + LOSSES + CONVOLUTIONS + POOLING + LAYERS + DRAWS
