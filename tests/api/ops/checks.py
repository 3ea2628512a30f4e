"""Running a row with either library, and comparing results."""

import numpy as np

_ERRORS = {"bfloat16": 6e-2, "float16": 1e-2, "float32": 3e-5, "complex64": 3e-5}
_ERRORS |= {"float64": 1e-10, "complex128": 1e-10}


def tensors(tf, arrays):
    """Convert arrays."""
    return [tf.constant(a, tf.string if a.dtype == object else None) for a in arrays]


def values(tf, row, inputs):
    """Return the row's results as a list of tensors."""
    return [tf.convert_to_tensor(y) for y in tf.nest.flatten(row.call(tf, *inputs))]


def to_numpy(results):
    """Convert tensors."""
    return [np.asarray(y.numpy(), object if y.dtype.name == "string" else None) for y in results]


def varied(row, inputs):
    """Return the positions of the inputs to differentiate by. Half precision is too coarse to check."""
    return [
        i
        for i, (spec, x) in enumerate(zip(row.inputs, inputs))
        if spec.gradient and x.dtype.name in ("float32", "float64", "complex64", "complex128")
    ]


def _real_parts(tf, results):
    parts = []
    for y in results:
        if y.dtype.is_complex:
            parts += [tf.math.real(y), tf.math.imag(y)]
        elif y.dtype.is_floating:
            parts.append(y)
    return parts


def offsets_for(tf, row, inputs, rng):
    """Return the random arrays that `loss` needs, for the results and for their gradients."""
    groups = values(tf, row, inputs), [inputs[i] for i in varied(row, inputs)]
    parts = [to_numpy(_real_parts(tf, group)) for group in groups]
    return [[np.asarray(rng.uniform(-1, 1, y.shape), y.dtype) for y in group] for group in parts]


def loss(tf, results, offsets):
    """Return a scalar that treats every element differently, and whose second derivative is not zero."""
    total = tf.constant(0, tf.float64)
    for y, offset in zip(_real_parts(tf, results), offsets, strict=True):
        # Empty reductions and segments give infinities or the dtype's limits.
        y = tf.cast(y + offset, tf.float64)
        total += tf.reduce_sum(tf.square(tf.where(tf.abs(y) < 1e30, y, tf.constant(0, tf.float64))))
    return total


def derivatives(tf, row, inputs, offsets, order):
    """Return a list of tensors for each order: the results, the gradients of their loss, and so on."""
    if order == 0:
        return [values(tf, row, inputs)]
    sources = [inputs[i] for i in varied(row, inputs)]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        lower = derivatives(tf, row, inputs, offsets, order - 1)
        target = loss(tf, lower[-1], offsets[order - 1])
    gradients = zip(sources, tape.gradient(target, sources))
    return [*lower, [tf.zeros_like(x) if g is None else tf.convert_to_tensor(g) for x, g in gradients]]


def allowed_error(arrays):
    """Return the relative error that the least precise of these arrays allows."""
    return max((_ERRORS.get(a.dtype.name, 0) for a in arrays), default=0)


def assert_same(actual, expected, error, where):
    """Compare lists of arrays. The error is relative to each element, or to a typical one if it is small."""
    assert len(actual) == len(expected), where
    for i, (a, b) in enumerate(zip(actual, expected)):
        label = f"result {i}, {where}"
        assert (a.dtype, a.shape) == (b.dtype, b.shape), label
        if b.dtype.name in _ERRORS:
            bound = max(error, allowed_error([b]))
            a, b = (x.astype(np.complex128 if x.dtype.kind == "c" else np.float64) for x in (a, b))
            ordinary = np.abs(b[np.abs(b) < 1e30])
            scale = max(1, ordinary.mean()) if ordinary.size else 1
            np.testing.assert_allclose(a, b, rtol=bound, atol=bound * scale, err_msg=label)
        else:
            np.testing.assert_array_equal(a, b, err_msg=label)


def assert_same_derivatives(row, arrays, actual, expected, where):
    """Compare two results of `derivatives` for these inputs."""
    expected = [to_numpy(group) for group in expected]
    error = row.tolerance * allowed_error([*arrays, *expected[0]])
    for order, (ours, theirs) in enumerate(zip(actual, expected)):
        assert_same(to_numpy(ours), theirs, error * 5**order, f"derivative {order}, {where}")
