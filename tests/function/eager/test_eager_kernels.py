"""Large eager operations run as kernels, and NumPy is their oracle."""

import concurrent.futures

import numpy as np
import pytest
from support import eager_kernels
from support.eager_kernels import compiled

import tailrace as tf
from tailrace._src.autodiff import fused
from tailrace._src.core import registry
from tailrace._src.core.builder import trace
from tailrace._src.core.context import setting
from tailrace._src.function.eager import kernels
from tailrace._src.function.eager.profiles import PROFILES
from tailrace._src.interpreter import interpret
from tailrace._src.native import pipeline  # noqa: F401 (rules)
from tailrace._src.native.lower.state import RULES


@pytest.fixture(autouse=True)
def switched_on(monkeypatch):
    eager_kernels.switch_on(monkeypatch)


def normal(*shape, dtype=np.float32):
    return tf.constant(np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype))


def on_numpy(function, *operands):
    with setting(is_numpy_only=True):
        return function(*operands)


def with_gradients(function):
    def run(*operands):
        with tf.GradientTape() as tape:
            tape.watch(operands)
            y = function(*operands)
        return [y, *tape.gradient(y, operands, normal(*y.shape, dtype=y.dtype.as_numpy_dtype))]

    return run


def assert_close(function, *operands):
    for found, wanted in zip(function(*operands), on_numpy(function, *operands), strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        np.testing.assert_allclose(found, wanted, atol=1e-4 * np.abs(wanted).max())


LABELS = tf.range(301) % 7
CASES = {
    "product": (tf.matmul, [(130, 110), (110, 90)], ["matmul"] * 3),
    "convolution": (
        lambda x, w: tf.nn.conv2d(x, w, 2, "VALID"),
        [(3, 33, 31, 16), (3, 3, 16, 24)],
        ["conv", "conv_filter", "conv_input"],
    ),
    "padded convolution": (
        lambda x, w: tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"),
        [(2, 40, 39, 19), (3, 3, 19, 1)],
        ["forward", "gradient", "gradient"],
    ),
    "padded pool": (lambda x: tf.nn.max_pool2d(x, 3, 2, "SAME"), [(2, 40, 39, 19)], ["forward", "gradient"]),
    "pool": (lambda x: tf.nn.max_pool2d(x, 3, 2, "VALID"), [(2, 41, 39, 19)], ["max_pool", "max_pool_grad"]),
    "fused function": (tf.nn.elu, [(101, 103)], ["forward", "gradient"]),
    "fused rule": (
        lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits(LABELS, x),
        [(301, 301)],
        ["_sparse_gradient", "sparse_cross_entropy"],
    ),
    "transforms": (
        lambda x: tf.signal.irfft(tf.signal.rfft(x)),
        [(200, 256)],
        ["irfft", "irfft", "rfft", "rfft"],
    ),
    "crossed layouts": (lambda x: x + tf.transpose(x), [(301, 301)], ["add"]),
    "slice": (lambda x: tf.tanh(x[::2, 1:]), [(401, 501)], ["tanh"]),
}


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_match_numpy(name):
    function, shapes, wanted = CASES[name]
    assert_close(with_gradients(function), *(normal(*shape) for shape in shapes))
    assert sorted(compiled()) == wanted


def test_a_kernel_may_hand_its_work_back_to_python(monkeypatch):
    monkeypatch.delitem(RULES, "slogdet")
    assert_close(tf.linalg.slogdet, normal(200, 20, 20, dtype=np.float64))
    assert compiled() == ["slogdet"]


def test_only_the_first_settings_of_a_fused_function_get_kernels(monkeypatch):
    monkeypatch.setattr(fused, "_MOST_SETTINGS", 1)
    squashed = fused.fused(lambda x, scale: tf.tanh(x * scale))
    for scale in (0.5, 0.25, 0.125):
        assert_close(lambda x, scale=scale: [squashed(x, scale)], normal(300, 300))
    assert sorted(compiled()) == ["forward", "tanh"]


def test_names_share_a_kernel_and_integers_are_settings(monkeypatch):
    monkeypatch.setattr(fused, "_MOST_SETTINGS", 1)
    squashed, x = fused.fused(lambda x, scale, name=None: tf.tanh(x * scale)), normal(300, 300)
    for name in ("first", "second"):
        squashed(x, 2, name)
    assert compiled() == ["forward"]
    squashed(x, 3, "third")
    assert sorted(compiled()) == ["forward", "tanh"]


def test_a_fused_function_still_checks_its_shapes():
    for labels in (normal(1, 300), normal(300), normal(300, 1)):
        with pytest.raises(ValueError, match="must have the same shape"):
            tf.nn.sigmoid_cross_entropy_with_logits(labels, normal(300, 300))


def test_every_profile_names_a_primitive():
    assert set(PROFILES) <= set(registry.primitives())


def test_a_fused_function_has_higher_orders_and_jacobians():
    def second(x):
        return with_gradients(lambda x: with_gradients(tf.nn.silu)(x)[1])(x)

    def jacobian(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.nn.silu(x)[:2, 0]
        return [tape.jacobian(y, x)]

    assert_close(second, normal(300, 170))
    assert_close(jacobian, normal(300, 170))
    assert "forward" in compiled()


def test_sizes_that_are_attributes_are_free():
    draws = [tf.random.stateless_normal([n, 100], [1, 2]) for n in (100, 101)]
    assert compiled() == ["random_normal"]
    np.testing.assert_allclose(draws[1], on_numpy(tf.random.stateless_normal, [101, 100], [1, 2]), atol=1e-5)


def test_new_shapes_compile_nothing():
    for rows in range(300, 320):
        assert_close(lambda x: [tf.exp(x)], normal(rows, 620 - rows))
    assert compiled() == ["exp"]


def test_transforms_of_one_length_share_a_kernel():
    for frames in (400, 401):
        x = normal(frames, 64)
        np.testing.assert_allclose(tf.signal.rfft(x), np.fft.rfft(x), atol=1e-4)
    assert compiled() == ["rfft"]


def test_only_the_first_shapes_are_specialised(monkeypatch):
    monkeypatch.setattr(kernels, "_MOST_SPECIAL", 1)
    monkeypatch.setitem(PROFILES, "avg_pool", PROFILES["avg_pool"]._replace(special_from=0))
    for width in range(60, 64):
        assert_close(lambda x: [tf.nn.avg_pool2d(x, 2, 2, "VALID")], normal(1, 64, width, 32))
    assert compiled() == ["avg_pool"] * 2


def test_an_operation_with_too_many_patterns_keeps_its_first_kernels(monkeypatch):
    monkeypatch.setattr(kernels, "_MOST_KERNELS", 1)
    monkeypatch.setattr(kernels, "_MOST_ROUTES", 1)
    x, cube = normal(300, 300), normal(50, 50, 50)
    first = tf.exp(x)
    np.testing.assert_array_equal(tf.exp(cube), np.exp(cube.numpy()))
    np.testing.assert_array_equal(tf.exp(x), first)
    assert compiled() == ["exp"]
    assert len(kernels._ROUTES) == 1


def test_an_exact_operation_is_compiled_once_it_is_hot():
    x = normal(400, 400)
    first = x * x
    assert not compiled()
    for _ in range(300):
        last = x * x
    assert compiled() == ["multiply"]
    np.testing.assert_array_equal(first, last)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_exact_operations_give_the_bits_that_numpy_does(dtype, monkeypatch):
    eager_kernels.at_any_size(monkeypatch)
    values = np.array([0.0, -0.0, 1.5, -2.5, 0.1, 6e4, 1e-7, np.inf, -np.inf, np.nan] * 4, dtype)
    x, y = (tf.constant(grid) for grid in np.meshgrid(values, values))

    def run():
        return [x + y, x / y, tf.sqrt(x), tf.sign(x), tf.round(x), tf.cast(x, tf.bfloat16)]

    for found, wanted in zip(run(), on_numpy(run)):
        is_number = ~np.isnan(wanted.numpy().astype(float))
        np.testing.assert_array_equal(np.isnan(found.numpy().astype(float)), ~is_number)
        assert found.numpy()[is_number].tobytes() == wanted.numpy()[is_number].tobytes()
    assert compiled()


def test_an_error_is_worded_as_numpy_words_it():
    def message(run):
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            run(lambda: tf.nn.sparse_softmax_cross_entropy_with_logits(LABELS + 100, normal(301, 101)))
        return str(caught.value)

    assert message(lambda run: run()) == message(on_numpy)
    assert compiled() == ["sparse_cross_entropy"]
    with pytest.raises(tf.errors.InvalidArgumentError, match="inner dimensions differ"):
        normal(200, 200) @ normal(201, 200)
    with pytest.raises(tf.errors.InvalidArgumentError, match="Incompatible shapes"):
        normal(200, 200) + normal(201, 200)


def test_small_operations_and_the_interpreter_compile_nothing():
    x = normal(300, 300)
    graph, _ = trace(lambda x: [tf.exp(x)], [x._type])
    np.testing.assert_array_equal(interpret(graph, [x])[0], np.exp(x.numpy()))
    tf.nn.gelu(tf.exp(normal(60, 60)) @ normal(60, 60))
    assert not compiled()


def test_threads_share_one_kernel():
    x = normal(300, 300)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = list(pool.map(tf.exp, [x] * 16))
    assert len({y.numpy().tobytes() for y in results}) == 1
    assert compiled() == ["exp"]
