"""Which variable an argument is, what a tensor has been told, and what a spec is called."""

import collections
import dataclasses
import operator
import weakref

import numpy as np
import pytest

import tailrace as tf

pytestmark = pytest.mark.filterwarnings("ignore::tailrace.RetracingWarning")
A, B = tf.Variable(1.0), tf.Variable(2.0)
B.is_special = True
IDS = {id(B)}


@tf.autograph.experimental.do_not_convert
def unconverted(v):
    return v is B


QUESTIONS = [
    lambda v: v is B,
    lambda v: A is not v,
    lambda v: id(v) in IDS,
    lambda v: any(v is x for x in [B]),
    lambda v: set(map(id, [v])) == IDS,
    lambda v: tf.nest.map_structure(id, [v])[0] in IDS,
    lambda v: operator.is_(v, B),
    lambda v: weakref.ref(v)() is B,
    lambda v: hasattr(v, "is_special"),
    lambda v: tf.function(lambda w: w is B)(v),
    lambda v: unconverted(v),
    eval("lambda v: v is B"),
]


@pytest.mark.parametrize("autograph", [True, False])
@pytest.mark.parametrize("question", QUESTIONS)
def test_a_variable_argument_is_itself(question, autograph):
    compiled = tf.function(question, autograph=autograph)
    assert [bool(compiled(v)) for v in (A, B, A)] == [False, True, False]


def test_searching_a_list_of_variables():
    u, v = tf.Variable([1.0, 2.0]), tf.Variable([1.0, 2.0, 3.0])
    search = tf.function(lambda x, xs: (x in [u], v in xs, xs.index(v), xs == [v], type(x) is tf.Variable))
    assert [int(x) for x in search(u, [v])] == [1, 1, 0, 1, 1]
    assert tf.function(lambda xs: xs.index(v))((v, u)) == 0


def test_a_variable_in_an_attribute_of_a_result_is_itself():
    @dataclasses.dataclass
    class Layer:
        x: tf.Tensor

    def wrap(v):
        layer = Layer(v + 0)
        layer.bias = v
        return layer

    wrapped = tf.function(wrap)
    assert wrapped(A).bias is A and wrapped(B).bias is B


Pair = collections.namedtuple("Pair", "a b")


def train(v, other=None):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum([v * v, tf.square(v)]) if other is None else other
    return tape.gradient(loss, [v])


def keep(v):
    pair = Pair(*dict(zip("ab", [v, v])).values())
    return pair.a is pair.b and isinstance(v, tf.Variable) and v is not None


@pytest.mark.parametrize(("function", "autograph"), [(train, True), (train, False), (keep, True)])
def test_a_function_that_never_asks_has_one_trace(function, autograph):
    compiled = tf.function(function, autograph=autograph)
    for v in A, B:
        assert np.array_equal(compiled(v), function(v))
    assert compiled.experimental_get_tracing_count() == 1


@dataclasses.dataclass
class Box:
    item: object


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    "make",
    [lambda: tf.ones([2]), lambda: [1.0], lambda: Box(1), lambda: Box(tf.ones([])), lambda: Pair(A, 1)],
)
def test_a_tensor_or_structure_is_itself(make, nested):
    known, a, b = make(), make(), make()

    def ask(x, y):
        return x is y, x is known, known is not y

    inner = tf.function(ask)
    compiled = tf.function(lambda x, y: inner(x, y)) if nested else inner
    pairs = [(a, b), (a, a), (known, b), (b, a), (a, known), (known, known), (b, b)]
    for pair in pairs[: 2 * nested]:
        inner(*pair)
    for pair in pairs * 3:
        assert tuple(map(bool, compiled(*pair))) == ask(*pair)


def test_an_argument_is_compared_with_todays_captured_tensor():
    box = Box(None)
    is_last = tf.function(lambda x: x is box.item)
    for _ in range(5):
        box.item = tf.ones([])
        assert [bool(is_last(x)) for x in (tf.ones([]), box.item, tf.ones([]))] == [False, True, False]


def test_new_tensors_with_the_same_answers_share_a_trace():
    attend = tf.function(lambda query, value: query + 1 if query is value else query - value)
    for _ in range(3):
        x, y = tf.ones([]), tf.ones([])
        assert (attend(x, x), attend(x, y)) == (2, 0)
    assert attend.experimental_get_tracing_count() == 2


def noted(x, **notes):
    x = tf.identity(x)
    vars(x).update(notes)
    return x


def test_the_attributes_of_a_tensor_cross_calls():
    @tf.function
    def scale(x):
        y = x * getattr(x, "factor", 1.0)
        y.unit, y.source = "m", x + 1
        return y

    plain, size = tf.constant(2.0), tf.function(lambda x: x * getattr(x, "factor", 1.0))
    for _ in range(3):
        assert float(size(plain)) == float(scale(plain)) == 2
    for factor in 3.0, tf.constant(4.0), tf.constant(5.0):
        y = scale(x := noted(plain, factor=factor))
        assert (float(y), float(size(x)), y.unit, float(y.source)) == (2 * factor, 2 * factor, "m", 3)
    assert len(scale.get_concrete_function(plain).outputs) == 1


def test_the_attributes_of_a_tensor_cross_branches_and_loops():
    def run(x, n):
        x = x + 0
        for i in tf.range(n):
            y = x * getattr(x, "factor", 2.0)
            if i > 0:
                y.factor, y.unit = y + 1, "m"
            x = tf.function(lambda z: z)(y)
        return x

    compiled = tf.function(run)
    for n in map(tf.constant, range(4)):
        got, expected = (f(tf.constant(1.0), n) for f in (compiled, run))
        assert got == expected and vars(got) == vars(expected)


def test_a_named_graph_has_todays_captures():
    factors = [2.0]
    f = tf.function(lambda x: x * factors[0])
    f(tf.constant(1.0))
    for factors[0] in 2.0, 3.0, 4.0:
        assert f.get_concrete_function(tf.TensorSpec([], name="y"))(y=tf.constant(1.0)) == factors[0]


def test_the_name_of_a_spec_counts(tmp_path):
    f = tf.function(lambda pair: pair["x"] - pair["y"])
    f({"x": tf.ones([2]), "y": tf.ones([2])})

    def concrete(*names):
        return f.get_concrete_function({key: tf.TensorSpec([2], name=name) for key, name in zip("xy", names)})

    assert concrete("a", "b") is concrete("a", "b") is not concrete("b", "a")
    tf.saved_model.save(tf.Module(), str(tmp_path), {"one": concrete("a", "b"), "two": concrete("b", "a")})
    served = tf.saved_model.load(str(tmp_path)).signatures
    results = [served[key](a=tf.ones([2]), b=tf.zeros([2]))["output_0"][0] for key in ("one", "two")]
    assert results == [1, -1]


def test_id_is_that_of_the_argument():
    x, y, pair = tf.constant(1.0), tf.constant(2.0), [tf.constant(0.0)]
    scales = {id(x): 3.0, id(pair): 5.0}

    def scaled(a, b):
        return scales.get(id(a), 1.0) + 10 * len({id(a), id(b)})

    inner = tf.function(scaled)
    for function in inner, tf.function(lambda a, b: inner(a, b)):
        for arguments in (x, y), (x, x), (y, x), (pair, x), (x, y):
            assert float(function(*arguments)) == scaled(*arguments)


def test_a_count_on_an_argument_does_not_retrace_for_ever():
    @dataclasses.dataclass
    class Settings:
        scale: float = 2.0
        count: int = 0

    @tf.function
    def scaled(settings, x, uses_count=False):
        settings.count += 1
        return x * (settings.count if uses_count else settings.scale)

    settings, x = Settings(), tf.constant(1.0)
    assert [float(scaled(settings, x)) for _ in range(9)] == [2] * 9
    assert scaled.experimental_get_tracing_count() == 2
    settings.scale = 3.0
    assert float(scaled(settings, x)) == 3
    settings = Settings()
    assert [float(scaled(settings, x, True)) for _ in range(3)] == [1, 2, 3]
