"""What can be decorated, how arguments bind, what may be returned, and `input_signature`."""

import collections
import copy
import dataclasses
import functools
import inspect
import pickle
import traceback

import numpy as np
import pytest

import tailrace as tf

Point = collections.namedtuple("Point", "y x")
VECTOR = tf.TensorSpec([None], tf.float32)


def plain(value):
    return tf.nest.map_structure(lambda x: None if x is None else np.array(x).tolist(), value)


@tf.function
def scaled(x, factor=2):
    """Multiply."""
    return x * factor


def test_a_function_keeps_the_face_of_the_python():
    assert (scaled.__name__, scaled.name, scaled.__doc__) == ("scaled", "scaled", "Multiply.")
    assert str(inspect.signature(scaled)) == "(x, factor=2)"
    assert scaled.python_function(3) == 6
    assert list(scaled.function_type.parameters) == ["x", "factor"]
    assert pickle.loads(pickle.dumps(scaled)) is scaled and copy.deepcopy(scaled) is scaled


def test_all_ways_to_pass_the_same_arguments_share_a_trace():
    f, x = tf.function(scaled.python_function), tf.constant(4)
    assert plain([f(x), f(x, 2), f(x, factor=2), f(factor=2, x=x)]) == [8] * 4
    assert f.experimental_get_tracing_count() == 1


def test_every_kind_of_parameter():
    @tf.function
    def f(a, /, b, c=3, *rest, d, e=5, **named):
        return [a, b, c, rest, d, e, named]

    assert plain(f(1, d=4, b=2)) == [1, 2, 3, (), 4, 5, {}]
    assert plain(f(1, 2, 0, 7, 8, e=6, d=4, a=9, self=0)) == [1, 2, 0, (7, 8), 4, 6, {"a": 9, "self": 0}]
    assert list(f(1, 2, d=4, z=0, y=0)[-1]) == ["z", "y"]
    assert list(f(1, 2, d=4, y=0, z=0)[-1]) == ["y", "z"]


@pytest.mark.parametrize(("args", "kwargs"), [((), {}), ((1, 2, 3), {}), ((1,), {"x": 1}), ((1,), {"z": 1})])
def test_arguments_that_do_not_bind(args, kwargs):
    with pytest.raises(TypeError, match=r"Binding inputs to tf\.function `scaled"):
        scaled(*args, **kwargs)


def test_any_callable_can_be_compiled():
    class Adder:
        def __call__(self, x):
            return x + 1

    def takes_one_more(function):
        @functools.wraps(function)
        def wrapper(x, extra):
            return function(x) + extra

        return wrapper

    x = tf.constant(3)
    assert int(tf.function(Adder())(x)) == int(tf.function(Adder().__call__)(x)) == 4
    assert int(tf.function(functools.partial(tf.subtract, y=1))(x)) == 2
    assert int(tf.function(abs)(-x)) == 3
    assert int(tf.function(scaled)(x)) == 6
    assert int(tf.function(takes_one_more(Adder()))(x, 10)) == 14
    with pytest.raises(TypeError, match="not a callable"):
        tf.function(3)


def test_results_keep_their_structure_and_become_tensors():
    v = tf.Variable(1.0)
    result = tf.function(lambda: {"b": [1, None, "s"], "a": Point(np.ones(1), v)})()
    assert list(result) == ["b", "a"] and type(result["a"]) is Point
    assert [x.dtype for x in tf.nest.flatten(result) if x is not None] == [
        tf.float64,
        tf.float32,
        tf.int32,
        tf.string,
    ]
    v.assign(2.0)
    assert float(result["a"].x) == 1


def test_each_call_gets_its_own_containers():
    f = tf.function(lambda: [tf.constant(1)])
    f().append(None)
    assert plain(f()) == [1]


def test_dataclasses_and_composites_pass_through():
    @dataclasses.dataclass(frozen=True)
    class State:
        position: tf.Tensor
        rows: tf.IndexedSlices

    step = tf.function(lambda s: State(s.position + 1, -s.rows))
    state = State(tf.constant(0), tf.IndexedSlices(tf.ones([1, 2]), tf.constant([1]), tf.constant([2, 2])))
    state = step(step(step(state)))
    assert int(state.position) == 3 and plain(tf.convert_to_tensor(state.rows)) == [[0, 0], [-1, -1]]
    assert step.experimental_get_tracing_count() == 1


def test_a_result_that_is_not_a_tensor_is_refused():
    with pytest.raises(TypeError, match="returned a value of type object"):
        tf.function(lambda: object())()


def test_changing_an_argument_is_refused_and_the_caller_keeps_its_own():
    items = {"list": [1]}
    with pytest.raises(ValueError, match="It modified: given"):
        tf.function(lambda given: given["list"].append(2))(items)
    assert items == {"list": [1]}


def odd_arrays():
    base = np.arange(24, dtype=np.float32).reshape(4, 6)
    frozen = base.copy()
    frozen.flags.writeable = False
    return {
        "strided": base[::2, ::-3],
        "transposed": base.T,
        "broadcast": np.broadcast_to(base[0], (3, 6)),
        "read-only": frozen,
        "unaligned": np.frombuffer(b"\0" + base.tobytes(), np.float32, offset=1).reshape(4, 6),
        "byte-swapped": base.astype(base.dtype.newbyteorder()),
        "subclass": base.view(type("Sub", (np.ndarray,), {})),
        "empty": base[:0],
    }


@pytest.mark.parametrize("signature", [None, [tf.TensorSpec([None, None])]], ids=["free", "fixed"])
def test_numpy_arrays_of_any_layout(signature):
    f = tf.function(lambda x: (x * 2 + 1, tf.reduce_sum(x, 0)), input_signature=signature)
    for name, array in odd_arrays().items():
        # The second call may take a quicker way in than the one that traces.
        for _ in range(2):
            assert plain(f(array)) == plain((array * 2 + 1, array.sum(0))), name


def test_results_and_variables_do_not_share_memory_with_a_numpy_argument():
    v, array = tf.Variable([0.0, 0.0]), np.ones(2, np.float32)

    @tf.function
    def keep(x):
        v.assign(x)
        return x, tf.reshape(x, [2, 1])

    results = [keep(array), keep(array)]
    array[:] = 9
    assert plain([*results, v]) == [([1, 1], [[1], [1]])] * 2 + [[1, 1]]


def test_an_input_signature_converts_arguments_and_traces_once():
    total = tf.function(tf.reduce_sum, input_signature=[VECTOR])
    given = [[1, 2], np.array([1.0, 2, 0]), tf.constant([3.0]), tf.Variable([1.5, 1.5])]
    assert [float(total(x)) for x in given] == [3] * 4
    assert total.experimental_get_tracing_count() == 1
    assert total.input_signature == (VECTOR,)
    assert total.get_concrete_function() is total.get_concrete_function(tf.TensorSpec([7]))


@pytest.mark.parametrize("wrong", [tf.constant(1.0), tf.constant([1]), "text", None, [[1.0]]], ids=repr)
def test_an_argument_that_does_not_fit_the_signature(wrong):
    f = tf.function(lambda x: x, input_signature=[VECTOR])
    with pytest.raises(TypeError, match=r"argument `x` must be TensorSpec\(shape=\(None,\)"):
        f(wrong)
    assert plain(f([1.0])) == [1]


def test_a_nested_signature_matches_dicts_by_key():
    spec = {"a": tf.TensorSpec([]), "b": (tf.TensorSpec([], tf.int32), VECTOR)}
    f = tf.function(lambda d: d["a"] - d["b"][1][d["b"][0]], input_signature=[spec])
    assert float(f({"b": (1, [1, 2]), "a": 7})) == 5
    for wrong in ({"a": 7}, {"a": 7, "c": (1, [1, 2])}, {"a": 7, "b": (1,)}, [7, (1, [1, 2])]):
        with pytest.raises(TypeError, match="argument `d`"):
            f(wrong)


def test_parameters_beyond_the_signature_keep_their_defaults():
    f = tf.function(scaled.python_function, input_signature=[VECTOR])
    assert plain([f([1]), f(x=[1], factor=2)]) == [[2], [2]]
    with pytest.raises(TypeError, match="argument `factor`"):
        f([1], 3)


def test_a_signature_of_unknown_rank():
    f = tf.function(lambda x: (tf.rank(x), tf.reduce_sum(x, -1)), input_signature=[tf.TensorSpec(None)])
    assert plain([f([1, 2]), f([[1, 2], [3, 4]])]) == [(1, 3), (2, [3, 7])]
    assert f.experimental_get_tracing_count() == 1


def test_a_signature_is_checked_at_run_time_when_the_caller_knows_less():
    inner = tf.function(lambda x: x + 1, input_signature=[tf.TensorSpec([2])])
    outer = tf.function(lambda x: inner(x), input_signature=[VECTOR])
    assert plain(outer([1, 2])) == [2, 3]
    with pytest.raises(tf.errors.InvalidArgumentError):
        outer([1, 2, 3])


@pytest.mark.parametrize("signature", [VECTOR, [1], [VECTOR, VECTOR], []], ids=repr)
def test_a_bad_signature(signature):
    with pytest.raises(TypeError, match="input_signature"):
        tf.function(lambda x: x, input_signature=signature)([1.0])


def test_errors_show_the_users_line_and_leave_the_function_usable():
    @tf.function
    def pick(x, i):
        return tf.gather(x, i) + tf.ones([2])

    with pytest.raises(ValueError, match=r"tf\.ones\(\[2\]\)") as traced:
        pick(tf.ones([2, 3]), tf.constant(0))
    frames = traceback.extract_tb(traced.value.__traceback__)
    assert frames[-1].name == "pick" and sum(frame.filename != __file__ for frame in frames) <= 1
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"in pick\n +return tf\.gather"):
        pick(tf.ones([2, 2]), tf.constant(5))
    assert tf.executing_eagerly() and plain(pick(tf.ones([2, 2]), tf.constant(1))) == [2, 2]


def test_a_python_loop_past_the_node_limit_is_refused(monkeypatch):
    from tailrace._src.function import tracing

    assert tracing.NODE_LIMIT >= 200_000
    monkeypatch.setattr(tracing, "NODE_LIMIT", 500)

    @tf.function
    def unrolled(x, count):
        for _ in range(count):
            x = x + x
        return x

    with pytest.raises(ValueError, match=r"(?s)limit of 500 operations.*tf\.range.*x = x \+ x"):
        unrolled(tf.constant(1), 10**12)
    assert int(unrolled(tf.constant(1), 3)) == 8
