"""Checks of one of XLA's devices, shared by the tests and by `tools/gpu_check.py`, which has no pytest.

Each returns the reasons for which a part of its work left the device, and fails if one is not documented.
"""

import contextlib
import re
import warnings
from pathlib import Path

import numpy as np
from api.ops.graphs import compare_in_one_graph
from api.ops.samples import KINDS, generator
from support.cases import assert_matches, recorded

import tailrace as tf

_WITHOUT_RULE = "j0|j1|k0|k1|k0e|k1e|y0|y1|sqrtm|logm|sylvester"
_ROWS_MAY_LEAVE = rf"depends on the values of tensors|has no bound|`({_WITHOUT_RULE})` has no counterpart"
_PROGRAMS_MAY_LEAVE = {"beam_search": "shape varies", "box_suppression": "`nonzero`", "word2vec": "`nonzero`"}


@contextlib.contextmanager
def placed(device, allowed=None):
    """Run a block on a device. Afterwards its list has the fallbacks, which must match `allowed`."""
    reasons = []
    with warnings.catch_warnings(record=True) as caught, tf.device(device):
        warnings.simplefilter("always", tf.FallbackWarning)
        yield reasons
    reasons += sorted({str(w.message).splitlines()[0] for w in caught if w.category is tf.FallbackWarning})
    for reason in reasons:
        assert allowed and re.search(allowed, reason), reason


def check_row(row, device):
    """Compare a row of the op table with eager mode, in two of its dtypes and mostly with gradients."""
    rng = generator(row, "xla")
    orders = {str(rng.choice(row.dtypes)): 0, row.dtypes[0]: int(rng.choice(3, p=[0.2, 0.7, 0.1]))}
    kinds = [rng.choice(KINDS, p=[0.3, 0.6, 0.1])]
    with placed(device, _ROWS_MAY_LEAVE) as reasons:
        compare_in_one_graph(row, "rank", orders, kinds, rng)
    return reasons


def check_program(module, name, device):
    """Compare a case of `tests/cases/programs` with what TensorFlow gave."""
    path = Path(module.__file__)
    with placed(device, _PROGRAMS_MAY_LEAVE.get(path.stem)) as reasons:
        assert_matches(getattr(module, name)(), recorded(path)[name], getattr(module, "RTOL", 1e-4))
    return reasons


def _run(device, function, *arrays):
    with placed(device):
        y = tf.function(function, autograph=False)(*map(tf.constant, arrays))
    assert y.device.endswith(device), y.device
    return y.numpy()


def _normal(*shape):
    return np.random.default_rng(0).normal(size=shape)


def products_keep_float32(device):
    # These are large enough for tensor cores, and TensorFloat-32 would round 1 + 2**-12 to 1.
    x = np.full([8, 16, 16, 64], 1 + 2**-12, np.float32)
    identity = np.eye(64, dtype=np.float32)
    np.testing.assert_allclose(_run(device, tf.matmul, x, identity), x, rtol=2e-5)
    window = np.pad(identity[None, None], [(1, 1), (1, 1), (0, 0), (0, 0)])
    found = _run(device, lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), x, window)
    np.testing.assert_allclose(found, x, rtol=2e-5)


def products_of_other_dtypes(device):
    x = _normal(64, 64)
    for a in x, x + 1j * x.T:
        np.testing.assert_allclose(_run(device, tf.matmul, a, a), a @ a, atol=1e-12)
    for a in (x * 2**28).astype(np.int64), (x * 2**12).astype(np.int32), (x * 20).astype(np.int8):
        np.testing.assert_array_equal(_run(device, tf.matmul, a, a), a @ a)


def whole_quotients_are_exact(device):
    quotients, divisors = np.mgrid[1:200, 1:200].astype(np.float32)
    np.testing.assert_array_equal(_run(device, tf.math.floordiv, quotients * divisors, divisors), quotients)


def extremes_keep_nan(device):
    x = _normal(4, 5000).astype(np.float32)
    x[1, 777] = np.nan
    np.testing.assert_array_equal(_run(device, lambda x: tf.reduce_max(x, 1), x), x.max(1))
    pooled = _run(device, lambda x: tf.nn.max_pool1d(x, 2, 2, "VALID"), x[..., None])
    np.testing.assert_array_equal(pooled[..., 0], x.reshape(4, -1, 2).max(2))


def the_last_duplicate_wins(device):
    updates = np.arange(100_000, dtype=np.float32)
    indices = (updates % 4).astype(np.int32)[:, None]
    found = _run(device, tf.tensor_scatter_nd_update, np.zeros(4, np.float32), indices, updates)
    np.testing.assert_array_equal(found, updates[-4:])


def sorting_is_stable(device):
    x = _normal(100_000).round().astype(np.float32) + 0
    found = _run(device, lambda x: tf.argsort(x, stable=True), x)
    np.testing.assert_array_equal(found, np.argsort(x, stable=True))


def real_transforms_take_any_spectrum(device):
    for size in 9, 1024, 16384:
        x = _normal(3, size // 2 + 1) * (1 + 1j)
        found = _run(device, lambda x, size=size: tf.signal.irfft(x, [size]), x.astype(np.complex64))
        np.testing.assert_allclose(found, np.fft.irfft(x, size), atol=2e-6)


def large_factorisations(device):
    # Small matrices are decomposed, so the op table seldom reaches the device's own library.
    a = _normal(80, 80) + 20 * np.eye(80)
    gram = a @ a.T
    for ours, theirs, x in [
        (tf.linalg.cholesky, np.linalg.cholesky, gram),
        (tf.linalg.inv, np.linalg.inv, a),
        (tf.linalg.eigvalsh, np.linalg.eigvalsh, gram),
        (lambda x: tf.linalg.svd(x, compute_uv=False), np.linalg.svdvals, a),
        (lambda x: tf.matmul(*tf.linalg.qr(x)), np.array, a),
        (lambda x: tf.sort(abs(tf.linalg.eigvals(x))), lambda x: np.sort(abs(np.linalg.eigvals(x))), a),
    ]:
        np.testing.assert_allclose(_run(device, ours, x), theirs(x), rtol=1e-8, atol=1e-9)


def random_numbers_are_the_hosts(device):
    def draw(seed):
        return tf.random.stateless_uniform([10_000], seed)

    np.testing.assert_array_equal(_run(device, draw, [1, 2]), draw([1, 2]))


def variables_are_updated_in_place(device):
    table, addresses = tf.Variable(tf.zeros([5000, 8])), []
    step = tf.function(lambda: table.assign_add(tf.ones([5000, 8]), read_value=False))
    with placed(device):
        for _ in range(4):
            step()
            addresses.append(table._cell.array.buffer.unsafe_buffer_pointer())
        snapshot = table.read_value()
        step()
    assert addresses[-1] == addresses[-2], "it was copied"
    assert (np.unique(snapshot).tolist(), np.unique(table).tolist()) == ([4], [5])


def failures_lose_no_variable(device):
    table = tf.Variable(tf.zeros([5000, 8]))

    @tf.function
    def step(x, index, rows):
        table.assign_add(tf.ones([5000, 8]) * tf.gather([1.0], index))
        return x + tf.zeros([rows, 2**28])

    with placed(device):
        # A GPU compiles for 4 TiB and then lacks it, but a system that overcommits would let the CPU start.
        too_many = 2**12 if "GPU" in device else 2**28
        for index, rows, expected in [
            (1, 0, tf.errors.InvalidArgumentError),
            (0, too_many, tf.errors.ResourceExhaustedError),
        ]:
            for _ in range(2):
                step(*map(tf.constant, (1.0, 0, 0)))
            with np.testing.assert_raises(expected):
                step(*map(tf.constant, (1.0, index, rows)))
    assert np.unique(table).tolist() == [4]


# What docs/devices.md says stays the same, at sizes where a GPU chooses other kernels than for the op table.
PROMISES = [
    products_keep_float32,
    products_of_other_dtypes,
    whole_quotients_are_exact,
    extremes_keep_nan,
    the_last_duplicate_wins,
    sorting_is_stable,
    real_transforms_take_any_spectrum,
    large_factorisations,
    random_numbers_are_the_hosts,
    variables_are_updated_in_place,
    failures_lose_no_variable,
]
