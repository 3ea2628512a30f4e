"""Tensors as Python objects, conversion, shapes, specs, `nest` and the error classes."""

import collections
import copy
import dataclasses
import pickle

import numpy as np
import pytest

import tailrace as tf

Point = collections.namedtuple("Point", "y x")
Shape = tf.TensorShape


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (4, "shape=(), dtype=int32, numpy=4"),
        (0.1, "shape=(), dtype=float32, numpy=0.10000000149011612"),
        (True, "shape=(), dtype=bool, numpy=True"),
        ("é", r"shape=(), dtype=string, numpy=b'\xc3\xa9'"),
        ([], "shape=(0,), dtype=float32, numpy=array([], dtype=float32)"),
        ([[1], [2]], "shape=(2, 1), dtype=int32, numpy=\narray([[1],\n       [2]], dtype=int32)"),
    ],
)
def test_repr(value, text):
    assert repr(tf.constant(value)) == f"<tf.Tensor: {text}>"


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1, tf.int32),
        ([1, 2**40], tf.int64),
        ([1, 2.5], tf.float32),
        (1j, tf.complex128),
        (range(2), tf.int32),
        (np.float64(1), tf.float64),
        (np.arange(2, dtype=np.uint16), tf.uint16),
        ([np.float64(1), 2], tf.float64),
        (np.array(["a"]), tf.string),
        (Shape([1, 2]), tf.int32),
        ([tf.constant(1.0, tf.float16), 2], tf.float16),
        (tf.Variable(1, dtype=tf.int8), tf.int8),
    ],
)
def test_the_dtype_that_a_value_takes(value, dtype):
    assert tf.convert_to_tensor(value).dtype is dtype


@pytest.mark.parametrize(
    ("value", "dtype", "error"),
    [
        (1.5, tf.int32, TypeError),
        ("1", tf.int32, TypeError),
        (1, tf.string, TypeError),
        (None, None, ValueError),
        ([1, "a"], None, ValueError),
        ({1: 2}, None, ValueError),
        ([[1], [2, 3]], None, ValueError),
        (Shape([None]), None, ValueError),
        (tf.constant(1), tf.float32, ValueError),
    ],
)
def test_values_that_do_not_convert(value, dtype, error):
    with pytest.raises(error):
        tf.convert_to_tensor(value, dtype)


def test_other_operands_take_the_dtype_of_a_tensor():
    x = tf.constant(1.0, tf.float16)
    assert {y.dtype for y in (x + 1, 2.5 * x, x - np.ones(2), np.ones(2) / x)} == {tf.float16}
    assert (tf.constant(1) / tf.constant(2)).dtype is tf.float64
    assert tf.convert_to_tensor(1.5, dtype_hint=tf.int32).dtype is tf.float32
    with pytest.raises(tf.errors.InvalidArgumentError):
        x + tf.constant(1.0)
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.constant(1) + 1.5


def test_a_tensor_never_changes():
    array = np.zeros(2)
    x = tf.constant(array)
    for reachable in (array, x.numpy(), np.array(x), np.from_dlpack(x)):
        if reachable.flags.writeable:
            reachable[0] = 1
    with pytest.raises(TypeError):
        x[0] = 1
    assert x.numpy().tolist() == [0, 0]


def test_python_protocols():
    two, vector = tf.constant(2), tf.constant([1.5, 2.0])
    assert ("abc"[two], int(two), float(two), bool(two), f"{vector[0]:.2f}") == ("c", 2, 2.0, True, "1.50")
    assert (len(vector), [float(x) for x in vector], 2 in vector) == (2, [1.5, 2], True)
    assert pickle.loads(pickle.dumps(vector)).dtype is copy.deepcopy(vector).dtype is tf.float32
    assert {two.ref(): 1}[two.ref()] == 1 and two.ref() != tf.constant(2).ref() and two.ref().deref() is two
    for misuse in (len, iter, hash):
        with pytest.raises(TypeError):
            misuse(two)
    with pytest.raises(ValueError, match="ambiguous"):
        bool(vector)


def test_a_symbolic_tensor_has_no_value():
    def check(x):
        assert repr(x) == "<tf.Tensor 'x:0' shape=(None, 2) dtype=float32>"
        assert tf.is_tensor(x) and not hasattr(x, "numpy") and x.get_shape().as_list() == [None, 2]
        for misuse in (len, float, bool):
            with pytest.raises(tf.errors.OperatorNotAllowedInGraphError):
                misuse(x)
        x.set_shape([3, None])
        return x

    concrete = tf.function(check, autograph=False).get_concrete_function(tf.TensorSpec([None, 2]))
    assert concrete.output_shapes == concrete(tf.ones([3, 2])).shape == [3, 2]
    with pytest.raises(tf.errors.InvalidArgumentError):
        concrete(tf.ones([4, 2]))


def test_dtypes():
    assert isinstance(tf.float32, tf.DType) and tf.as_dtype("int64") is tf.as_dtype(np.int64) is tf.int64
    assert tf.float32 == np.float32 and tf.float32 == "float32" and tf.float32 != tf.float64
    assert (tf.int8.min, tf.uint8.max, tf.bfloat16.size, tf.complex64.real_dtype) == (
        -128,
        255,
        2,
        tf.float32,
    )
    assert tf.float16.is_floating and tf.uint32.is_integer and tf.int16.as_numpy_dtype is np.int16
    with pytest.raises(TypeError):
        tf.as_dtype("nothing")


def test_shapes_that_are_known_in_part():
    partial, unknown = Shape([2, None]), Shape(None)
    assert (repr(partial), str(partial), str(unknown)) == ("TensorShape([2, None])", "(2, None)", "<unknown>")
    assert (partial.rank, unknown.rank, Shape([]).rank, Shape(3).as_list()) == (2, None, 0, [3])
    assert (partial.num_elements(), Shape([2, 3]).num_elements(), Shape([]).num_elements()) == (None, 6, 1)
    assert not partial.is_fully_defined() and not unknown and Shape([])
    assert (partial[0], partial[-1], partial[:1], unknown[0], unknown[1:]) == (2, None, [2], None, unknown)
    assert [1] + partial + (4,) == partial[:0].concatenate([1, 2, None, 4]) == [1, 2, None, 4]
    assert partial == (2, None) and partial != [2, 3] and hash(partial) == hash((2, None))
    assert [d.value for d in partial.dims] == list(partial) == [2, None]
    assert np.zeros(Shape(tf.constant([1, 2]))).shape == (1, 2)


def test_combining_shapes():
    partial = Shape([2, None])
    assert partial.is_compatible_with([None, 5]) and partial.is_compatible_with(None)
    assert not partial.is_compatible_with([3, None]) and not partial.is_compatible_with([2])
    assert partial.merge_with([None, 5]) == [2, 5] and Shape(None).with_rank(2) == [None, None]
    assert Shape([2, 3]).most_specific_compatible_shape([2, 4]) == partial
    assert Shape([2, 3]).is_subtype_of(partial) and not partial.is_subtype_of(Shape([2, 3]))


@pytest.mark.parametrize(
    ("misuse", "error"),
    [
        (lambda: Shape([-1]), ValueError),
        (lambda: Shape([1.5]), TypeError),
        (lambda: Shape(None).as_list(), ValueError),
        (lambda: len(Shape(None)), ValueError),
        (lambda: Shape([1])[1], IndexError),
        (lambda: Shape([1]).merge_with([2]), ValueError),
        (lambda: Shape([1]).with_rank_at_least(2), ValueError),
        (lambda: Shape([None]).assert_is_fully_defined(), ValueError),
    ],
)
def test_misused_shapes(misuse, error):
    with pytest.raises(error):
        misuse()


def test_specs():
    spec = tf.TensorSpec([None, 2], "int32", name="ids")
    assert repr(spec) == "TensorSpec(shape=(None, 2), dtype=tf.int32, name='ids')"
    assert spec == pickle.loads(pickle.dumps(spec)) != tf.TensorSpec([None, 2], tf.int32)
    x = tf.zeros([3, 2], tf.int32)
    assert spec.is_compatible_with(x) and not spec.is_compatible_with(tf.zeros([3, 2]))
    assert not spec.is_compatible_with([[1, 2]])
    exact = tf.TensorSpec.from_tensor(x)
    assert (
        exact == tf.type_spec_from_value(x) and exact.is_subtype_of(spec) and isinstance(exact, tf.TypeSpec)
    )
    assert exact.most_specific_common_supertype([tf.TensorSpec([3, 1], tf.int32)]).shape == [3, None]
    assert exact.most_specific_common_supertype([tf.TensorSpec([3, 2])]) is None


def test_nest_flattens_dicts_by_key_and_rebuilds_them_in_order():
    nested = {"b": Point(1, [2, None]), "a": collections.OrderedDict(z="text", y={3})}
    assert tf.nest.flatten(nested) == [{3}, "text", 1, 2, None]
    packed = tf.nest.pack_sequence_as(nested, list("vwxyz"))
    assert packed == {"b": Point("x", ["y", "z"]), "a": {"z": "w", "y": "v"}}
    assert (list(packed), list(packed["a"]), type(packed["b"])) == (["b", "a"], ["z", "y"], Point)
    assert [tf.nest.is_nested(x) for x in ((), {}, "ab", np.ones(2), tf.ones([2]))] == [True] * 2 + [
        False
    ] * 3
    with pytest.raises(ValueError, match="Could not pack"):
        tf.nest.pack_sequence_as(nested, [1])


def test_map_structure():
    assert tf.nest.map_structure(lambda a, b: a - b, {"x": 5, "y": [7]}, {"y": [1], "x": 2}) == {
        "x": 3,
        "y": [6],
    }
    assert tf.nest.map_structure(max, [1], (2,), check_types=False) == [2]
    assert tf.nest.map_structure(abs, collections.defaultdict(list, a=-1)).default_factory is list
    rows = tf.IndexedSlices(tf.constant([1]), tf.constant([0]))
    assert tf.nest.flatten(rows) == [rows]
    assert int(tf.nest.map_structure(lambda x: x + 1, rows, expand_composites=True).values[0]) == 2


@pytest.mark.parametrize(
    ("a", "b", "error"),
    [
        ([1], (1,), TypeError),
        (Point(1, 2), (1, 2), TypeError),
        ([1], [1, 2], ValueError),
        ([1], [[1]], ValueError),
        ({"a": 1}, {"b": 1}, ValueError),
    ],
)
def test_structures_that_differ(a, b, error):
    with pytest.raises(error, match="same nested structure"):
        tf.nest.assert_same_structure(a, b)


def test_a_class_can_flatten_itself():
    @dataclasses.dataclass
    class Tagged:
        tag: str
        value: tf.Tensor

        def __tf_flatten__(self):
            return (self.tag,), (self.value,)

        @classmethod
        def __tf_unflatten__(cls, metadata, components):
            return cls(*metadata, *components)

    assert tf.nest.map_structure(abs, [Tagged("t", -1)]) == [Tagged("t", 1)]
    grow = tf.function(lambda t: Tagged(t.tag + "!", t.value * 2))
    results = [grow(Tagged(tag, tf.constant(n))) for tag, n in [("a", 1), ("a", 2), ("b", 3)]]
    assert [(t.tag, int(t.value)) for t in results] == [("a!", 2), ("a!", 4), ("b!", 6)]
    assert grow.experimental_get_tracing_count() == 2


def test_errors_carry_their_code_and_survive_pickling():
    codes = {
        tf.errors.UnknownError: 2,
        tf.errors.InvalidArgumentError: 3,
        tf.errors.NotFoundError: 5,
        tf.errors.ResourceExhaustedError: 8,
        tf.errors.FailedPreconditionError: 9,
        tf.errors.OutOfRangeError: 11,
        tf.errors.UnimplementedError: 12,
    }
    for kind, code in codes.items():
        error = pickle.loads(pickle.dumps(kind(None, None, "why")))
        assert isinstance(error, tf.errors.OpError)
        assert (type(error), error.error_code, error.message, str(error)) == (kind, code, "why", "why")
