"""Which calls share a trace, how many traces are kept, and why a new one was made."""

import collections
import enum
import gc
import warnings
import weakref

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.function import cache

pytestmark = pytest.mark.filterwarnings("ignore::tailrace.RetracingWarning")

Pair = collections.namedtuple("Pair", "a b")
Colour = enum.Enum("Colour", "RED BLUE")
ONE, TWO = tf.constant(1.0), tf.constant(2.0)


class Thing:
    def method(self):
        pass


class Named:
    def __init__(self, name):
        self.name = name

    def __eq__(self, other):
        return isinstance(other, Named) and self.name == other.name

    def __hash__(self):
        return hash(self.name)


class Unhashable:
    __hash__ = None


class Slotted:
    __slots__ = ()


def count_traces(*values):
    f = tf.function(lambda x: None)
    for value in values:
        f(value)
    return f.experimental_get_tracing_count()


THING = Thing()
SAME = [
    (ONE, TWO),
    (ONE, np.float32(3)),
    (np.zeros(2), tf.ones([2], tf.float64)),
    (float("nan"), float("nan")),
    (10**30, int("1" + "0" * 30)),
    ([ONE, {"k": (1, None)}], [TWO, {"k": (1, None)}]),
    ({1, 2}, {2, 1}),
    (slice(1, ONE), slice(1, TWO)),
    (tf.TensorShape([1, None]), tf.TensorShape([1, None])),
    (tf.Variable(1.0), tf.Variable(2.0)),
    (Named("a"), Named("a")),
    (THING.method, THING.method),
    (Unhashable(),) * 2,
    (Slotted(),) * 2,
]
DIFFERENT = [
    (1, 1.0, True, 1 + 0j, "1", b"1", None, np.int32(1), ONE),
    (0.0, -0.0),
    (tf.zeros([]), tf.zeros([1]), tf.zeros([2]), tf.zeros([2], tf.int32)),
    ([1, 2], (1, 2), Pair(1, 2), [1, 2, 3], [1, [2]], range(1, 3)),
    ({"a": 1, "b": 2}, {"b": 2, "a": 1}, collections.OrderedDict(a=1, b=2)),
    ({1: 0}, {True: 0}, {1.0: 0}),
    ({1}, {True}, frozenset({1})),
    (Colour.RED, Colour.BLUE, tf.float32, tf.int32, np.dtype("float32"), np.float32),
    (ONE, tf.Variable(1.0), tf.Variable(1.0, trainable=False), tf.Variable([1.0])),
    (Thing(), Thing(), Named("a"), Named("b"), Unhashable(), Unhashable(), Slotted(), Slotted()),
    (THING.method, Thing().method, tf.sin, tf.cos),
]


@pytest.mark.parametrize("values", SAME)
def test_arguments_that_share_a_trace(values):
    assert count_traces(*values) == 1


@pytest.mark.parametrize("values", DIFFERENT)
def test_arguments_that_do_not(values):
    assert count_traces(*values, *values) == len(values)


def test_the_order_of_a_dict_reaches_the_function():
    digits = tf.function(lambda d: tf.stack(list(d.values())))
    assert digits({"a": ONE, "b": TWO}).numpy().tolist() == [1, 2]
    assert digits({"b": TWO, "a": ONE}).numpy().tolist() == [2, 1]


def test_a_list_that_changed_between_calls_is_seen():
    total, items = tf.function(lambda xs: sum(xs)), [1]
    assert int(total(items)) == 1
    items.append(2)
    assert int(total(items)) == 3


def test_variables_that_alias_each_other():
    @tf.function
    def bump_and_read(a, b):
        a.assign_add(1.0)
        return b + 0, a is b

    u, v = tf.Variable(0.0), tf.Variable(10.0)
    calls = [(u, v), (u, u), (v, u), (v, v)]
    assert [tuple(map(float, bump_and_read(*pair))) for pair in calls] == [(10, 0), (2, 1), (2, 0), (12, 1)]
    assert bump_and_read.experimental_get_tracing_count() == 2


@pytest.mark.parametrize("order", [(0, 1, 0, 1), (1, 0, 1, 0)])
def test_an_argument_that_is_also_captured(order):
    variables = tf.Variable(0.0), tf.Variable(0.0)

    def bump_and_read(v):
        v.assign_add(1.0)
        return variables[0] + 0

    expected = [float(bump_and_read(variables[i])) for i in order]
    for v in variables:
        v.assign(0.0)
    compiled = tf.function(bump_and_read)
    assert [float(compiled(variables[i])) for i in order] == expected


def test_a_function_that_asks_which_variable_it_has():
    a, b = tf.Variable(1.0, name="a"), tf.Variable(1.0, name="b")
    rates = {a.ref(): 10.0, b.ref(): 20.0}
    by_ref, by_name = tf.function(lambda v: v * rates[v.ref()]), tf.function(lambda v: v.name)
    assert [float(by_ref(v)) for v in (a, b, a)] == [10, 20, 10]
    assert [by_name(v).numpy() for v in (a, b, a)] == [b"a:0", b"b:0", b"a:0"]


@pytest.mark.parametrize("make", [Thing, Unhashable, tf.Module, lambda: tf.Variable(1.0), lambda: ONE + 1])
def test_arguments_are_not_kept_alive(make):
    f, value = tf.function(lambda x: ONE + 1), make()
    f([value])
    watch = weakref.ref(value)
    del value
    gc.collect()
    assert watch() is None


def test_a_trace_goes_with_its_object_and_never_serves_its_successor():
    f = tf.function(lambda thing: thing.number)
    for number in range(8):
        thing = Thing()
        thing.number = number
        assert int(f(thing)) == number
        del thing
    gc.collect()
    assert f.pretty_printed_concrete_signatures() == ""


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr(cache, "TRACE_LIMIT", 3)
    f = tf.function(lambda n: n)
    first = f.get_concrete_function(0)
    assert [int(f(n)) for n in (0, 1, 2, 3, 4, 4, 3, 0)] == [0, 1, 2, 3, 4, 4, 3, 0]
    assert f.experimental_get_tracing_count() == 6
    assert f.pretty_printed_concrete_signatures().count("Input Parameters") == 3
    assert int(first()) == 0


def test_a_general_trace_serves_calls_and_the_most_specific_wins():
    f = tf.function(lambda x: str(x.shape))
    for shape in ([1, None], [None, None], None):
        f.get_concrete_function(tf.TensorSpec(shape))
    served = [f(tf.zeros(shape)).numpy() for shape in ([1, 2], [2, 2], [3])]
    assert served == [b"(1, None)", b"(None, None)", b"<unknown>"]


def test_reduce_retracing_relaxes_only_what_varied():
    f = tf.function(lambda x, flag: str(x.shape), reduce_retracing=True)
    calls = [([2, 3], 0), ([4, 3], 0), ([5, 3], 0), ([5, 3], 1), ([2, 3], 0), ([5], 0)]
    assert [f(tf.zeros(shape), flag).numpy().decode() for shape, flag in calls] == [
        "(2, 3)",
        "(None, 3)",
        "(None, 3)",
        "(5, 3)",
        "(2, 3)",
        "<unknown>",
    ]


def test_a_trace_type_can_carry_tensors():
    class Masked:
        def __init__(self, values):
            self.values = values

        def __tf_tracing_type__(self, context):
            return MaskedType(tf.TensorSpec([None], self.values.dtype))

    class MaskedType(tf.types.experimental.TraceType):
        def __init__(self, spec):
            self.spec = spec

        def is_subtype_of(self, other):
            return self == other

        def most_specific_common_supertype(self, others):
            return None

        def placeholder_value(self, placeholder_context):
            return Masked(self.spec.placeholder_value(placeholder_context))

        def to_tensors(self, value):
            return [value.values]

        def __eq__(self, other):
            return isinstance(other, MaskedType) and self.spec == other.spec

        def __hash__(self):
            return hash(self.spec)

    f = tf.function(lambda m, k: tf.reduce_sum(m.values) * k)
    assert [float(f(Masked(tf.ones([n])), TWO)) for n in (2, 3)] == [4, 6]
    assert f.experimental_get_tracing_count() == 1
    assert tf.debugging.compare_modes(f, Masked(tf.ones([4])), TWO)


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [
        (2, 3, "argument `step`: Python int 3, was 2"),
        (1, 1.0, "argument `step`: Python float 1.0, was Python int 1"),
        (None, "a", "argument `step`: Python str 'a', was None"),
        (tf.zeros([2]), tf.zeros([3]), "argument `step`: float32 tensor of shape (3,), was (2,)"),
        (ONE, tf.constant(1), "argument `step`: int32 tensor of shape (), was float32 tensor of shape ()"),
        ([1], [1, 2], "argument `step`: list of length 2, was 1"),
        ({"k": Pair(0, 1)}, {"k": Pair(0, 2)}, "argument `step['k'].b`: Python int 2, was 1"),
        ({"a": 0}, {"b": 0}, "argument `step`: dict with keys ['b'], was ['a']"),
    ],
)
def test_retrace_reasons(old, new, reason):
    f = tf.function(lambda x, step: None)
    assert f.retrace_reasons() == []
    for step in (old, new, old):
        f(ONE, step)
    assert f.retrace_reasons() == ["first call", reason]


def test_a_reason_is_given_against_the_nearest_trace():
    f = tf.function(lambda a, b: None)
    for pair in [(0, 0), (1, 1), (0, 2)]:
        f(*pair)
    assert f.retrace_reasons()[-1] == "argument `b`: Python int 2, was 0"


def test_frequent_retracing_warns_once_with_the_reason_and_the_fix():
    f = tf.function(lambda step: None)
    with pytest.warns(tf.RetracingWarning, match=r"Python int 4, was 3\. Pass a tensor") as caught:
        for step in range(12):
            f(step)
    assert [warning.filename for warning in caught] == [__file__]


def test_occasional_retracing_does_not_warn():
    f = tf.function(lambda step: None)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for step in range(30):
            f(step // 5)
    assert f.experimental_get_tracing_count() == 6
