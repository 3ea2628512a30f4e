"""`tf.experimental.numpy`: its rules for dtypes, and the switch that makes tensors behave as arrays."""

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.api.numpy import behavior, promotion
from tailrace._src.core.tensor import Operators
from tailrace._src.function.cache import forget_traces

tnp = tf.experimental.numpy
INTEGERS, FLOATS, BYTES = np.int32([1, 2]), np.float32([1, 2]), np.uint8([1, 2])
CUBE = np.arange(24.0).reshape(2, 3, 4)
MASK = CUBE[..., 0] % 8 == 0


@pytest.fixture
def enable():
    """Give the switch, and afterwards undo what it did, which programs cannot."""
    operators, members = dict(vars(Operators)), set(vars(tf.Tensor))
    yield tf.experimental.numpy.experimental_enable_numpy_behavior
    for name in behavior._STRICT:
        setattr(Operators, f"__{name}__", operators[f"__{name}__"])
    for name in set(vars(tf.Tensor)) - members:
        delattr(tf.Tensor, name)
    promotion.settings.prefer_float32 = False
    forget_traces()


def assert_same(found, wanted):
    np.testing.assert_array_equal(found.numpy(), wanted, strict=True)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (INTEGERS, FLOATS),
        (INTEGERS, BYTES),
        (INTEGERS, 1.5),
        (FLOATS, 1.5),
        (FLOATS, np.float64(2)),
        (FLOATS, 1j),
        (BYTES, 3),
        (INTEGERS > 1, 2),
    ],
)
def test_operands_are_promoted_as_numpy_does(enable, x, y):
    assert_same(tnp.multiply(tf.constant(x), y), x * y)
    enable()
    for owner in (tf.constant(x), tf.Variable(x)):
        assert_same(owner + y, x + y)
        assert_same(y * owner, y * x)
        assert_same(owner == y, x == y)


def test_python_values_have_64_bits_and_keep_their_digits():
    assert_same(tnp.asarray([0.1, 2]), np.array([0.1, 2]))
    assert_same(tnp.asarray(2**40 + 1), np.array(2**40 + 1))
    assert_same(tnp.asarray(1e10 + 1, int), np.array(10**10 + 1))
    assert_same(tnp.asarray([tf.constant(FLOATS), [0.5, 1]]), np.float32([[1, 2], [0.5, 1]]))


def test_prefer_float32(enable):
    enable(prefer_float32=True)
    assert tnp.asarray([0.5]).dtype == tnp.arange(2.0).dtype == tf.float32


def test_questions_about_types_and_shapes():
    x = tf.constant(FLOATS)
    assert tf.experimental.numpy.result_type(x, 1.0, np.int8) is tf.float32
    assert tf.experimental.numpy.promote_types(tf.int8, np.uint8) == np.int16
    assert tf.experimental.numpy.issubdtype(x.dtype, tf.experimental.numpy.inexact)
    assert tf.experimental.numpy.finfo(x.dtype).bits == tf.experimental.numpy.iinfo(np.int32).bits
    assert tf.experimental.numpy.isrealobj(x) and tf.experimental.numpy.iscomplexobj(1j)
    assert tf.experimental.numpy.isscalar(x[0]) and isinstance(x, tf.experimental.numpy.ndarray)
    assert tf.experimental.numpy.shape(x) == [2]
    assert (tf.experimental.numpy.ndim(x), tf.experimental.numpy.size(x)) == (1, 2)
    assert_same(tf.experimental.numpy.flatten(CUBE, "F"), CUBE.flatten("F"))


def test_constants_and_scalar_types_are_numpys():
    ours = tf.experimental.numpy
    assert (tf.experimental.numpy.e, tf.experimental.numpy.pi) == (np.e, np.pi)
    assert (tf.experimental.numpy.inf, tf.experimental.numpy.newaxis) == (np.inf, None)
    kinds = [
        [tf.experimental.numpy.int8, tf.experimental.numpy.int16, tf.experimental.numpy.int32],
        [tf.experimental.numpy.int64, tf.experimental.numpy.uint8, tf.experimental.numpy.uint16],
        [tf.experimental.numpy.uint32, tf.experimental.numpy.uint64, tf.experimental.numpy.float16],
        [tf.experimental.numpy.float32, tf.experimental.numpy.float64, tf.experimental.numpy.complex64],
        [tf.experimental.numpy.complex128, tf.experimental.numpy.bool_],
    ]
    for kind in tf.nest.flatten(kinds):
        assert ours.zeros(1, kind).numpy().dtype == kind
    for kind in (
        tf.experimental.numpy.string_,
        tf.experimental.numpy.unicode_,
        tf.experimental.numpy.object_,
    ):
        assert ours.asarray(["a"], kind).dtype is tf.string


def test_draws_have_their_shapes_ranges_and_seed():
    def draw():
        tf.experimental.numpy.random.seed(3)
        return [
            tf.experimental.numpy.random.rand(500),
            tf.experimental.numpy.random.random(500),
            tf.experimental.numpy.random.uniform([2.0] * 500, 4),
            tf.experimental.numpy.random.randn(500),
            tf.experimental.numpy.random.standard_normal([500]),
            tf.experimental.numpy.random.randint(3, size=500),
            tf.experimental.numpy.random.poisson(4.0, 500),
        ]

    assert [x.dtype for x in draw()] == [tf.float64] * 5 + [tf.int64] * 2
    np.testing.assert_allclose(np.mean(draw(), 1), [0.5, 0.5, 3, 0, 0, 1, 4], atol=0.25)
    np.testing.assert_array_equal(draw(), draw())


KEYS = [
    np.s_[[1, 0]],
    np.s_[[-1], [1, 2]],
    np.s_[[0, 1], :, [1, 2]],
    np.s_[:, [[0], [1]], [1, -2]],
    np.s_[None, [1], None, [2]],
    np.s_[..., np.array([3, 0])],
    np.s_[::-1, 1, [0]],
    np.s_[MASK],
    np.s_[MASK, 1:],
    np.s_[1:, MASK[0], [0, 1]],
    np.s_[[]],
    np.s_[0, ::2],
]


def test_indexing_with_arrays(enable):
    enable()

    def picked(x):
        return [x[key] for key in KEYS]

    compiled = tf.function(picked, input_signature=[tf.TensorSpec([None] * 3, tf.float64)])
    for found in (picked(tf.constant(CUBE)), compiled(CUBE)):
        for y, wanted in zip(found, picked(CUBE), strict=True):
            assert_same(y, wanted)


def test_the_gradient_of_indexing_adds_up_repeats(enable):
    enable()
    x = tf.constant([1.0, 2.0, 3.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = x[[0, 0, -1]]
    assert_same(tape.gradient(y, x), np.float32([2, 0, 1]))


@pytest.mark.parametrize(
    ("key", "error"),
    [
        ([2], tf.errors.InvalidArgumentError),
        ([0.5], IndexError),
        (([0],) * 4, IndexError),
        (MASK[0], ValueError),
    ],
)
def test_bad_indices_are_refused(enable, key, error):
    enable()
    with pytest.raises(error):
        tf.constant(CUBE)[key]


def test_methods(enable):
    enable()

    def use(x):
        shaped = [x.T, x.reshape(4, -1), x.reshape((4, 6), order="F"), x.transpose(1, 0, 2), x.ravel()]
        return [
            *shaped,
            x.flatten(),
            x.astype(int),
            x.clip(2, 5),
            x.max(1),
            x.min(),
            x.mean(axis=0),
            x @ x[0, 0],
        ]

    for found, wanted in zip(use(tf.constant(CUBE)), use(CUBE), strict=True):
        assert_same(found, np.asarray(wanted))
    assert (tf.constant(CUBE).size, tf.constant(CUBE).tolist()) == (24, CUBE.tolist())


def test_earlier_traces_and_their_shortcuts_are_not_used_after_the_switch(enable):
    scale = tf.function(lambda x: x * np.float64(2))
    x = tf.constant(FLOATS)
    assert [scale(x).dtype for _ in range(3)] == [tf.float32] * 3
    enable()
    assert scale(x).dtype == tf.float64
    enable()
    assert scale(x).dtype == tf.float64 and scale.experimental_get_tracing_count() == 2


def test_numbers_that_only_the_graph_knows_promote_as_pythons_do(enable):
    enable()

    def run(x):
        rate, count = 1.0, 0
        while tnp.sum(x) * rate > 1:
            rate, count = rate / 2, count + 1
        return x * rate, rate * x, x + count, tnp.add(rate, count), x[[count % 2]]

    x = tf.constant(INTEGERS)
    for found, wanted in zip(tf.function(run)(x), run(x), strict=True):
        assert_same(found, wanted.numpy())


def test_the_librarys_own_functions_keep_their_dtypes(enable):
    enable(prefer_float32=True)
    x = tf.ones([1, 2, 2, 3], tf.float16)
    assert tf.nn.gelu(x).dtype == tf.image.rgb_to_grayscale(x).dtype == tnp.sinc(x).dtype == tf.float16


def test_without_promotion_there_are_still_methods_and_indexing(enable):
    enable(dtype_conversion_mode="off")
    assert_same(tf.constant(FLOATS)[[1]].T, np.float32([2]))
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.constant(FLOATS) + tf.constant(INTEGERS)
    with pytest.raises(NotImplementedError, match="weakly typed"):
        enable(dtype_conversion_mode="all")


def test_lists_that_grow_in_a_graph_loop():
    def run(x, n):
        rows, numbers = [], []
        for i in range(n):
            rows.append(x * 2)
            numbers.append(i / 2)
        return tnp.stack(rows, 1), tnp.concatenate(rows), tnp.asarray(rows), tnp.asarray(numbers)

    x = tf.constant(FLOATS)
    for found, wanted in zip(tf.function(run)(x, tf.constant(3)), run(x, 3), strict=True):
        assert_same(found, wanted.numpy())
