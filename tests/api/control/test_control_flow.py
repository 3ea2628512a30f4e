import collections
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tailrace as tf

Pair = collections.namedtuple("Pair", "left right")
ROWS = np.arange(6, dtype=np.float32).reshape(3, 2)
Invalid = tf.errors.InvalidArgumentError


@pytest.mark.parametrize(("pred", "expected"), [(True, (3, 1)), ([False], (0, 10)), (2, (3, 1))])
def test_cond_runs_one_branch_and_keeps_structures(run, pred, expected):
    hits = tf.Variable(0)

    def f(p, x):
        def branch(value, step):
            hits.assign_add(step)
            return {"pair": Pair(value, None)}

        return tf.cond(p, lambda: branch(x, 1), lambda: branch(0, 10))

    left, right = run(f, pred, 3.0)["pair"]
    assert (float(left), int(hits.numpy()), right) == (*expected, None)


@pytest.mark.parametrize("other", [lambda: tf.constant(1.0), lambda: (1, 2), lambda: None])
def test_cond_refuses_unlike_branches(other):
    with pytest.raises(TypeError, match=r"(?s)same structure and dtypes.*test_control_flow\.py"):
        tf.function(lambda p: tf.cond(p, lambda: tf.constant(1), other))(tf.constant(True))


def test_cond_refuses_a_vector_and_a_value():
    with pytest.raises(ValueError, match="single value"):
        tf.function(lambda p: tf.cond(p, tf.no_op, tf.no_op))(tf.constant([True, False]))
    with pytest.raises(TypeError, match="`true_fn` must be callable"):
        tf.cond(True, 1, tf.no_op)


def test_callbacks_are_converted():
    def size(x):
        if x < 0:
            return -x
        return x

    assert_array_equal(tf.function(lambda x: tf.map_fn(size, x))(tf.constant([-1, 2])), [1, 2])


@pytest.mark.parametrize("default", [None, lambda: tf.constant(-1)])
@pytest.mark.parametrize("graph", [False, True])
def test_switch_case(default, graph):
    def f(i):
        return tf.switch_case(i, {k: lambda k=k: tf.constant(k * 10) for k in (2, 0, 1)}, default)

    f, other = tf.function(f) if graph else f, -1 if default else 20
    assert [int(f(tf.constant(i))) for i in range(-1, 5)] == [other, 0, 10, 20, other, other]


def test_switch_case_needs_contiguous_keys():
    with pytest.raises(ValueError, match="must be 0 to 1"):
        tf.switch_case(tf.constant(0), {0: tf.no_op, 2: tf.no_op})


def test_case(run):
    def f(x, **options):
        return tf.case([(x > 5, lambda: [x * 2]), (x > 0, lambda: [x + 100])], **options)

    assert [int(run(lambda x: f(x, default=lambda: [x]), n)) for n in (7, 1, -1)] == [14, 101, -1]
    assert isinstance(run(lambda x: f(x, strict=True), 1), list)
    with pytest.raises(Invalid, match="None of conditions"):
        run(f, -1)
    with pytest.raises(Invalid, match="more than 1"):
        run(lambda x: f(x, exclusive=True), 7)


@pytest.mark.parametrize(("limit", "expected"), [(None, 5), (2, 2), (0, 0)])
def test_while_loop(run, limit, expected):
    def f(n):
        return tf.while_loop(lambda i: i < n, lambda i: i + 1, [0], maximum_iterations=limit)

    (result,) = run(f, 5)
    assert (result.dtype, int(result)) == (tf.int32, expected)


@pytest.mark.parametrize(
    "invariants", [None, (tf.TensorShape([]), Pair(tf.TensorSpec([None], tf.int32), []))]
)
def test_while_loop_with_a_growing_shape(run, invariants):
    def body(i, pair):
        return i + 1, Pair(tf.concat([pair.left, [i]], 0), pair.right * 2)

    def f(n):
        return tf.while_loop(lambda i, _: i < n, body, (0, Pair(tf.zeros([0], tf.int32), 1.0)), invariants)

    _, pair = run(f, 3)
    assert (pair.left.numpy().tolist(), float(pair.right)) == ([0, 1, 2], 8)


def test_stable_loops_trace_each_function_once():
    calls = collections.Counter()

    def counted(name, function):
        return lambda *args: calls.update([name]) or function(*args)

    @tf.function
    def f(x):
        body = counted("body", lambda i, a: (i + 1, a.write(i, x[i])))
        _, a = tf.while_loop(counted("cond", lambda i, _: i < 3), body, (0, tf.TensorArray(x.dtype, 3)))
        return tf.scan(counted("scan", tf.add), tf.map_fn(counted("map", tf.negative), a.stack()))

    assert_array_equal(f(ROWS), -ROWS.cumsum(0))
    assert calls == {"cond": 1, "body": 1, "map": 1, "scan": 1}


@pytest.mark.parametrize(
    ("body", "invariants", "error", "message"),
    [
        (lambda x: tf.cast(x, tf.int32), None, TypeError, "enters the loop as float32 but is int32"),
        (lambda x: (x, x), None, ValueError, "structure"),
        (lambda x: tf.concat([x, x], 0), [[1]], ValueError, "shape invariant"),
        (lambda x: x, [[1], [1]], ValueError, "shape_invariants"),
    ],
)
def test_while_loop_misuse(body, invariants, error, message):
    with pytest.raises(error, match=message):
        tf.function(lambda x: tf.while_loop(lambda x: x[0] < 1, body, [x], invariants))(tf.zeros([1]))


def test_an_invariant_of_the_wrong_rank_is_passed_over():
    shorten = tf.function(lambda x: tf.while_loop(lambda x: x[0] < 2, lambda x: [x[1:]], [x], [[5, None]]))
    assert shorten(tf.range(4))[0].numpy().tolist() == [2, 3]


def test_loop_variables_in_a_record(run):
    class Record:
        __attrs_attrs__ = (SimpleNamespace(name="i"), SimpleNamespace(name="total"))

        def __init__(self, i, total):
            self.i, self.total = i, total

        def __iter__(self):
            return iter((self.i, self.total))

        def __len__(self):
            return 2

    def total(n):
        return tf.while_loop(lambda i, _: i < n, lambda i, s: Record(i + 1, s + i), Record(0, 0)).total

    assert run(total, tf.constant(4)) == 6


@pytest.mark.parametrize("back_prop", [True, False])
def test_while_loop_gradient(run, back_prop):
    def f(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            (y,) = tf.while_loop(lambda y: y < 10, lambda y: (y * x,), (x,), back_prop=back_prop)
        return tape.gradient(y, x, unconnected_gradients="zero")

    assert float(run(f, 2.0)) == (32 if back_prop else 0)


def test_map_fn_with_structures(run):
    def f(x, k):
        signature = {"scaled": tf.TensorSpec([2]), "big": tf.bool}
        return tf.map_fn(
            lambda p: {"scaled": p[0] * p[1], "big": p[1] > 1}, (x, k), fn_output_signature=signature
        )

    result = run(f, ROWS, [1.0, 2.0, 3.0])
    assert_array_equal(result["scaled"], ROWS * [[1], [2], [3]])
    assert_array_equal(result["big"], [False, True, True])


@pytest.mark.parametrize("shape", [[None, None], [None, 2], None])
def test_rows_of_unknown_shape(shape):
    @tf.function(input_signature=[tf.TensorSpec(shape)])
    def f(x):
        return tf.map_fn(tf.square, x), tf.scan(tf.add, x), tf.foldr(tf.subtract, x)

    for x in (ROWS, ROWS[:1]):
        for got, expected in zip(f(x), (x * x, x.cumsum(0), x[-1] - x[:-1].sum(0))):
            assert_array_equal(got, expected, strict=True)


def test_no_rows(run):
    def f(x):
        mapped = tf.map_fn(tf.square, x, fn_output_signature=tf.TensorSpec([2]))
        return mapped, tf.scan(tf.add, x, tf.ones([2])), tf.foldl(tf.add, x, tf.ones([2]))

    assert [y.shape for y in run(f, ROWS[:0])] == [(0, 2), (0, 2), (2,)]
    with pytest.raises(Invalid, match="no rows to start from"):
        run(lambda x: tf.scan(tf.add, x), ROWS[:0])


def test_scan_and_folds(run):
    def shift(total, digit):
        return total * 10 + digit

    def f(x):
        fibonacci = tf.scan(lambda pair, _: (pair[1], pair[0] + pair[1]), x, (0, 1))[1]
        scans = tf.scan(shift, x), tf.scan(shift, x, reverse=True), tf.scan(shift, x, 9, reverse=True)
        return fibonacci, *scans, tf.foldl(shift, x), tf.foldr(shift, x), tf.foldl(shift, x, 9)

    expected = [[1, 2, 3], [1, 12, 123], [321, 32, 3], [9321, 932, 93], 123, 321, 9123]
    assert [y.numpy().tolist() for y in run(f, [1, 2, 3])] == expected


def test_a_fold_may_grow(run):
    def f(x):
        return tf.foldl(lambda so_far, row: tf.concat([row, so_far], 0), x)

    assert_array_equal(run(f, ROWS), ROWS[::-1].ravel())


def test_second_gradient_through_scan_and_map(run):
    def f(x, w):
        with tf.GradientTape() as outer:
            outer.watch(w)
            with tf.GradientTape() as inner:
                inner.watch(w)
                y = tf.scan(tf.multiply, tf.map_fn(lambda v: v * w, x))
            slope = inner.gradient(y, w)
        return slope, outer.gradient(slope, w)

    # The sum of y is w + 2w^2 + 6w^3.
    assert_allclose(run(f, [1.0, 2.0, 3.0], 2.0), [81, 76])


@pytest.mark.parametrize(
    ("action", "error", "message"),
    [
        (lambda x: tf.map_fn(lambda v: v > 0, x), Invalid, "fn_output_signature"),
        (lambda x: tf.map_fn(lambda v: (v, v), x), ValueError, "fn_output_signature"),
        (lambda x: tf.map_fn(tf.square, x[0]), ValueError, "not scalars"),
        (lambda x: tf.map_fn(lambda p: p, (x, x[1:])), ValueError, "Dimensions 3 and 2"),
        (lambda x: tf.map_fn(lambda n: tf.range(n), x), Invalid, "shape"),
        (lambda x: tf.scan(lambda a, v: a > v, x), TypeError, "accumulator"),
    ],
)
def test_misuse_of_rows(run, action, error, message):
    with pytest.raises(error, match=message):
        run(action, [1, 2, 3])


def test_group_and_tuple(run):
    v = tf.Variable(1)

    def f(x):
        tf.group(v.assign_add(1), tf.no_op())
        return tf.tuple([x, None, v])

    first, nothing, last = run(f, 5)
    assert (int(first), nothing, int(last)) == (5, None, 2)
