"""A function gives the result for today's values of all that it reads from outside."""

import collections
import configparser
import copy
import dataclasses
import functools
import gc
import math
import operator
import sys
import threading
import types
import warnings
import weakref

import numpy as np
import pandas
import pytest

import tailrace as tf
from tailrace._src.autograph.captures import reads
from tailrace._src.native.jit import compiler

X = tf.constant([1.0, 2.0, 3.0])
RATE = 2.0


@pytest.fixture(autouse=True)
def quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tf.RetracingWarning)
        yield


@pytest.fixture
def compiles(monkeypatch):
    """A list with an entry for each time that LLVM is run."""
    seen, compile_all = [], compiler.compile_all
    monkeypatch.setattr(compiler, "compile_all", lambda texts: seen.append(1) or compile_all(texts))
    return seen


def follows(python, changes, x=X, **options):
    """Compare a function with its Python after each change. Repeated calls reach the native shortcut."""
    f = tf.function(python, **options)
    for change in (lambda: None, *changes):
        change()
        for _ in range(4):
            np.testing.assert_allclose(f(x), python(x), rtol=1e-6)
    return f


def setting(owner, key, *values):
    put = (
        owner.__setitem__
        if isinstance(owner, (dict, list, np.ndarray))
        else functools.partial(setattr, owner)
    )
    return [functools.partial(put, key, value) for value in values]


@dataclasses.dataclass
class Settings:
    rate: float
    names: tuple = ()


class Slotted:
    __slots__ = ("rate",)


class Entries(dict):
    __getattr__ = dict.__getitem__


Pair = collections.namedtuple("Pair", "a b")

# Each way of reading is a function of `x` and a holder, the holder's first value, and its later ones.
READERS = {
    "number": (lambda x, v: x * v, 1.0, [2.0, 3, -0.0]),
    "none": (lambda x, v: x if v is None else x * v, None, [2.0, None]),
    "text": (lambda x, v: getattr(tf, v)(x), "square", ["exp"]),
    "function": (lambda x, v: v(x), tf.square, [lambda x: x + 1, tf.square]),
    "tensor": (lambda x, v: x * v, X, [X + 1, tf.constant(2.0)]),
    "tensor's value": (lambda x, v: x * float(v.numpy().max()), X, [X + 1, X + 2]),
    "variable": (lambda x, v: x * v, tf.Variable(1.0), [tf.Variable(2.0), 3.0]),
    "array": (lambda x, v: x * v, np.ones(3), [np.arange(3.0), np.ones(1, np.float32)]),
    "array through NumPy": (lambda x, v: x * np.sum(v) - v.max(), np.ones(3), [np.arange(3.0) + 2]),
    "dict": (lambda x, v: x * v["a"] + v.get("b", 0), {"a": 1}, [{"a": 2}, {"a": 2, "b": 1}]),
    "dict's keys": (lambda x, v: x * len(v) + ("b" in v), {"a": 1}, [{"b": 1}, {"a": 1, "c": 2}]),
    "dict's values": (lambda x, v: x * sum(v.values()), {"a": 1}, [{"a": 2}, {"a": 2, "b": 1}]),
    "keywords": (lambda x, v: tf.reduce_sum(x, **v), {"axis": 0}, [{"axis": ()}]),
    "list": (lambda x, v: x * v[-1] + len(v), [1.0], [[1.0, 2.0], [1.0, 3.0]]),
    "list as a tensor": (lambda x, v: x + tf.reduce_sum(v), [[1.0] * 20] * 20, [[[2.0] * 20] * 20]),
    "list sorted": (lambda x, v: x * sorted(v)[0] + max(v), [3.0, 1.0], [[3.0, 2.0]]),
    "set": (lambda x, v: x * (2 if "a" in v else 3), {"a"}, [{"b"}]),
    "named tuple": (lambda x, v: x * v.a + v[1], Pair(1.0, X), [Pair(2.0, X), Pair(2.0, X + 1)]),
    "dataclass": (lambda x, v: x * v.rate, Settings(1.0), [Settings(2.0)]),
    "dataclass copied": (lambda x, v: x * dataclasses.asdict(v)["rate"], Settings(1.0), [Settings(2.0)]),
    "entries as attributes": (lambda x, v: x * v.rate, Entries(rate=1.0), [Entries(rate=2.0)]),
    "partial": (lambda x, v: v(x), functools.partial(tf.add, 1.0), [functools.partial(tf.add, 2.0)]),
}


@pytest.mark.parametrize("autograph", [True, False])
@pytest.mark.parametrize("name", READERS)
def test_a_replaced_value(name, autograph):
    read, first, later = READERS[name]
    holder = types.SimpleNamespace(value=first)
    follows(lambda x: read(x, holder.value), setting(holder, "value", *later), autograph=autograph)


@pytest.mark.parametrize("autograph", [True, False])
def test_changes_in_place(autograph):
    table, slotted, array = {"rows": [[1.0, 2.0], [3.0]]}, Slotted(), np.ones((2, 3))
    slotted.rate = 1.0

    def inner(x, defaults=table):
        return x * defaults["rows"][0][1] + sum(defaults["rows"][1])

    changes = [
        *setting(table["rows"][0], 1, 5.0),
        lambda: table["rows"][1].append(4.0),
        *setting(slotted, "rate", 2.0),
        *setting(array, (0, 1), 7.0),
        *setting(array, (1, 2), 9.0),
    ]
    follows(lambda x: inner(x) * slotted.rate + array[0] + array[1, 2], changes, autograph=autograph)


class Plain:
    def __init__(self):
        self.values = [1.0]

    def __array__(self, dtype=None, copy=None):
        return np.array(self.values)


@pytest.mark.parametrize(
    "wrap",
    [collections.UserDict, collections.ChainMap, types.MappingProxyType, pandas.Series, pandas.DataFrame],
)
def test_the_items_of_other_containers(wrap):
    entries = {"a": [1.0]}
    held = wrap(entries)
    target = entries if wrap is types.MappingProxyType else held
    follows(lambda x: x * held["a"][0], [lambda: target.__setitem__("a", [2.0])])


@pytest.mark.parametrize("read", [lambda v: copy.copy(v).values, operator.attrgetter("values"), np.asarray])
def test_an_object_that_a_library_looks_into(read):
    held = Plain()
    follows(lambda x: x * read(held)[0], setting(held.values, 0, 2.0))


def test_attributes_and_methods_that_come_and_go(monkeypatch):
    class Base:
        gain = 2.0

        def act(self, x):
            return x * self.gain * getattr(self, "extra", 1.0)

        @property
        def shift(self):
            return RATE

    model = Base()
    changes = [
        *setting(Base, "gain", 3.0),
        *setting(model, "gain", 4.0),
        *setting(model, "extra", 5.0),
        lambda: monkeypatch.setitem(globals(), "RATE", 7.0),
        *setting(Base, "act", lambda self, x: -x),
        *setting(model, "act", tf.square),
    ]
    follows(lambda x: model.act(x) + model.shift * globals()["RATE"], changes)


def test_code_without_source_or_left_unconverted():
    scope = {"tf": tf, "settings": {"rate": 1.0}}
    exec("def scaled(x): return x * rate()\ndef rate(): return settings['rate']", scope)
    holder = types.SimpleNamespace(shift=0.0)
    shifted = tf.autograph.experimental.do_not_convert(lambda x: x + holder.shift)
    changes = [*setting(scope["settings"], "rate", 2.0), *setting(holder, "shift", 1.0)]
    follows(lambda x: shifted(scope["scaled"](x)), changes)


def test_the_variables_of_a_module():
    module = tf.Module()
    module.layers, module.inner, module.steps = [tf.Variable(1.0)], tf.Module(), 0
    changes = [
        lambda: module.layers.append(tf.Variable(2.0)),
        lambda: setattr(module.inner, "w", tf.Variable(4.0)),
        lambda: setattr(module.inner, "w", tf.Variable(8.0)),
        *setting(module, "steps", 1, 2, 3),
    ]
    f = follows(lambda x: x * tf.add_n(module.trainable_variables), changes)
    assert f.experimental_get_tracing_count() == 4


def test_a_model_that_is_replaced_is_built_again():
    class Lazy(tf.Module):
        w = None

        def __call__(self, x):
            if self.w is None:
                self.w = tf.Variable(tf.zeros(x.shape))
            return self.w.assign_add(x)

    model = Lazy()
    f = tf.function(lambda x: model(x))
    f(X), f(X)
    model = Lazy()
    assert f(X).numpy().tolist() == [1, 2, 3]
    model = Lazy()
    assert f(tf.ones([2])).numpy().tolist() == [1, 1]


CHANGING = {
    "float": (lambda x, v: x * v, lambda i: i / 3),
    "float in arithmetic": (lambda x, v: x * math.exp(-v / 2) if v > 1 else x - v, lambda i: i / 3),
    "float given to NumPy": (lambda x, v: x * np.sqrt(v), lambda i: i / 3),
    "float clipped by NumPy": (lambda x, v: x * np.clip(v, 0.5, None) + np.float32(v), lambda i: i / 3),
    "truth of a list": (lambda x, v: x if v else -x, lambda i: [0] * i),
    "NumPy float": (lambda x, v: x * (1 - v), lambda i: np.float64(i / 3)),
    "step count": (lambda x, v: x * 0.9**v + v % 2, lambda i: i),
    "tensor": (lambda x, v: x * v, lambda i: X + i),
    "flag as a tensor": (lambda x, v: x if v else -x, lambda i: tf.constant(i % 2 == 0)),
    "array": (lambda x, v: x * v, lambda i: np.arange(3.0) + i),
    "positions": (lambda x, v: tf.gather(x, v), lambda i: np.array([i % 3, 0])),
    "rebuilt dict": (lambda x, v: x * v["w"] + v["b"], lambda i: {"w": X + i, "b": i / 2}),
    "rebuilt list": (lambda x, v: tf.add_n(v) + [w * x for w in v][1], lambda i: [X + i, X - i]),
    "rebuilt dataclass": (lambda x, v: x * v.rate, lambda i: Settings(i / 2)),
}


@pytest.mark.parametrize("nested", [False, True], ids=["direct", "nested"])
@pytest.mark.parametrize("name", CHANGING)
def test_a_value_that_keeps_changing_becomes_an_input(name, nested):
    read, make = CHANGING[name]
    holder = types.SimpleNamespace(value=make(0))

    def python(x):
        return read(x, holder.value)

    inner = tf.function(python)
    f = tf.function((lambda x: inner(x)) if nested else python)
    for i in range(12):
        holder.value = make(i)
        for _ in range(1 if i % 3 else 4):
            np.testing.assert_allclose(f(X), python(X), rtol=1e-6)
    assert f.experimental_get_tracing_count() <= 3


@pytest.mark.parametrize(
    "make",
    [lambda i: X + i, lambda i: np.arange(3.0) + i, lambda i: tf.Variable(X + i)],
    ids=["tensor", "array", "variable"],
)
def test_a_value_of_the_same_type_is_not_compiled_again(make, compiles):
    holder = types.SimpleNamespace(value=make(0), other=X * 2)
    f = tf.function(lambda x: tf.sinh(x) * holder.value + holder.other)
    f(X)
    compiles.clear()
    for i in range(1, 4):
        holder.value = make(i)
        np.testing.assert_allclose(f(X), tf.sinh(X) * holder.value + holder.other, rtol=1e-6)
    assert not compiles


def test_a_number_that_python_needs_is_traced_again_but_not_compiled(compiles):
    holder = types.SimpleNamespace(t=0.0)
    f = follows(lambda x: x * np.interp(holder.t, [0, 9], [2, 5]), setting(holder, "t", 1.0))
    compiles.clear()
    for holder.t in (2.0, 3.0, 4.0):
        np.testing.assert_allclose(f(X), X * (2 + holder.t / 3), rtol=1e-6)
    assert not compiles


def test_a_size_that_keeps_changing_stays_static():
    holder = types.SimpleNamespace(n=1)
    follows(lambda x: x * tf.zeros([holder.n]).shape[0], setting(holder, "n", 2, 3, 4, 5))


def test_a_stand_in_is_never_left_behind():
    state = types.SimpleNamespace(rate=0.0, last=None)

    def python(x):
        rate = state.last = state.rate
        return tf.py_function(lambda x: x * rate, [x], tf.float32)

    follows(python, setting(state, "rate", 1.0, 2.0, 3.0, 4.0))
    assert state.last == 4.0


def test_settings_that_alternate_keep_their_traces():
    holder = types.SimpleNamespace(training=True)
    f = follows(lambda x: x + 1 if holder.training else x, setting(holder, "training", *[False, True] * 4))
    assert f.experimental_get_tracing_count() == 2
    assert f.retrace_reasons()[1] == "closure variable `holder.training`: False, was True"


LAYOUTS = {
    "dense": lambda a: a,
    "by columns": np.asfortranarray,
    "some columns": lambda a: a[:, 1:4],
    "every other row": lambda a: a[::2],
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_large_array_is_followed_without_a_scan(layout, dtype, monkeypatch):
    data = LAYOUTS[layout](np.ones((1000, 6), dtype))

    def python(x):
        return (
            tf.reduce_sum(x[0] * np.asarray(data).swapaxes(0, 1))
            + tf.cast(tf.gather(data.T, 1)[3], tf.float32)
            + data[2, 1]
            + len(data)
        )

    scanned, contents_of = [], reads.contents_of
    monkeypatch.setattr(reads, "contents_of", lambda x: scanned.append(x.size) or contents_of(x))
    f = follows(python, setting(data, (3, 1), 5.0, 6.0))
    assert f.experimental_get_tracing_count() == 1 and not scanned


def test_results_and_variables_do_not_share_an_array_s_memory():
    data = np.ones(2000, np.float32)
    v = tf.Variable(data)

    @tf.function
    def f():
        v.assign(data)
        return tf.identity(data)

    results = [f() for _ in range(4)]
    data[:] = 2
    assert [float(x[0]) for x in (*results, v)] == [1] * 5


def test_an_array_used_as_scratch_space():
    scratch = np.zeros(3, np.float32)

    def python(x):
        scratch[:] = len(x)
        y = x[0] * scratch
        scratch[0] = -1
        return y + scratch

    f = tf.function(python)
    for x in (X, X[:2]) * 3:
        np.testing.assert_array_equal(f(x), python(x))
    assert f.experimental_get_tracing_count() == 2


def test_a_tape_follows_the_tensor_that_is_there_now():
    holder = types.SimpleNamespace()
    f = tf.function(lambda x: tf.reduce_sum(x * holder.w**2))
    for i in range(4):
        holder.w = X + i
        with tf.GradientTape() as tape:
            tape.watch(holder.w)
            y = f(X)
        np.testing.assert_allclose(tape.gradient(y, holder.w), 2 * X * holder.w)


@pytest.mark.parametrize("autograph", [True, False])
def test_what_the_function_itself_changes_causes_no_retracing(autograph):
    state = types.SimpleNamespace(count=0, log=[], counts={}, shape=None, table=None, seen=0)

    @tf.function(autograph=autograph)
    def f(x):
        state.count += 1
        state.log.append(state.count)
        state.counts["f"] = state.counts.get("f", 0) + 1
        state.shape = len(x)
        tf.py_function(lambda: setattr(state, "seen", state.seen + 1), [], [])
        return x * state.shape

    for x in (X, X[:2]) * 5:
        np.testing.assert_array_equal(f(x), x * len(x))
    assert f.experimental_get_tracing_count() <= (2 if autograph else 3)


def test_set_up_on_first_use_happens_once_and_is_then_followed():
    state, total = types.SimpleNamespace(table=None), tf.Variable(5.0)

    @tf.function
    def f(x):
        if state.table is None:
            state.table = np.arange(3.0)
            total.assign(0.0)
        return total.assign_add(tf.reduce_sum(x * state.table))

    assert [float(f(X)) for _ in range(3)] == [8, 16, 24]
    state.table[0] = 2
    assert float(f(X)) == 34
    state.table = None
    assert float(f(X)) == 8


def test_what_it_does_not_read_may_change_freely():
    settings, log = {"rate": 2.0, "step": 0}, []

    def python(x):
        log.append("traced")
        return x * settings["rate"]

    f = follows(python, [*setting(settings, "step", 1, 2), *setting(settings, "new", 1), log.clear])
    assert f.experimental_get_tracing_count() == 1


def test_concrete_functions_and_saved_models_have_today_s_values(tmp_path):
    module, weights = tf.Module(), np.ones(3, np.float32)
    module.w = tf.Variable(1.0)
    module.f = tf.function(lambda x: x * module.w * weights)
    module.f(X)
    weights[0] = 2
    concrete = module.f.get_concrete_function(X)
    weights[0], module.w = 3, tf.Variable(10.0)
    tf.saved_model.save(module, tmp_path)
    assert concrete(X).numpy().tolist() == [2, 2, 3]
    assert tf.saved_model.load(tmp_path).f(X).numpy().tolist() == [30, 20, 30]


def test_guards_keep_nothing_alive():
    class Model:
        def __init__(self):
            self.parts = [types.SimpleNamespace(owner=self, rate=2.0)]
            self.scale = lambda x: x * self.parts[0].rate

        @tf.function
        def __call__(self, x):
            return self.scale(x)

    f, model = tf.function(lambda m: m(X)), Model()
    for _ in range(4):
        f(model), model(X)
    watch = weakref.ref(model)
    del model
    gc.collect()
    assert watch() is None


def test_tracing_leaves_no_cycle_that_holds_an_argument():
    x, f = tf.ones([2]), tf.function(lambda x: x * RATE)
    watch = weakref.ref(x)
    gc.disable()
    try:
        f(x)
        del x
        assert watch() is None
    finally:
        gc.enable()


@pytest.mark.parametrize(
    "make", [threading.local, tf.train.Checkpoint, lambda: tf.Variable(0), lambda: X + 0]
)
def test_the_attributes_of_other_objects(make):
    holder = make()
    holder.w = tf.Variable(1.0)
    follows(lambda x: x * holder.w, setting(holder, "w", tf.Variable(2.0), tf.Variable(3.0)))


def test_imports_and_sections_of_a_settings_file(monkeypatch):
    module, parser = types.ModuleType("user_settings"), configparser.ConfigParser()
    module.RATE, parser["train"] = 1.0, {"shift": "1"}
    monkeypatch.setitem(sys.modules, "user_settings", module)

    def python(x):
        from user_settings import RATE

        return x * RATE + float(parser["train"]["shift"])

    follows(python, [*setting(module, "RATE", 2.0), lambda: parser.set("train", "shift", "5")])


@pytest.mark.parametrize(
    ("read", "values"),
    [
        (lambda n: 10 ** -(n // 5), range(1, 7)),
        (lambda n: 1 / 2**n, range(60, 65)),
        (abs, [1, 2, 3, 4, 2**33]),
    ],
)
def test_an_integer_that_keeps_changing_keeps_python_s_arithmetic(read, values):
    holder = types.SimpleNamespace()
    f = tf.function(lambda: tf.cast(tf.constant(read(holder.n)), tf.float32))
    for holder.n in values:
        assert f() == np.float32(read(holder.n))


def test_what_an_argument_holds_besides_its_fields():
    settings = Settings(X)
    settings.log, settings.table, settings.inner = [0.0] * 20, np.ones(2000), types.SimpleNamespace(k=1.0)

    def python(given):
        return given.rate * given.table[5] * given.inner.k

    changes = [lambda: settings.log.append(1.0)] * 3
    f = follows(
        python, [*changes, *setting(settings.table, 5, 2.0), *setting(settings.inner, "k", 3.0)], settings
    )
    assert f.experimental_get_tracing_count() == 3


def test_equal_arguments_that_differ_in_what_is_read():
    class Task:
        def __init__(self, weight):
            self.weight = weight

        def __eq__(self, other):
            return True

        def __hash__(self):
            return 0

    f, tasks = tf.function(lambda task: X[0] * task.weight), [Task(1.0), Task(2.0), Task(1.0)]
    assert [float(f(task)) for task in tasks] == [1, 2, 1]
    assert f.experimental_get_tracing_count() == 2


def test_a_seeded_draw_goes_on_when_a_setting_adds_another():
    holder = types.SimpleNamespace()
    f = tf.function(lambda: (tf.random.uniform([], seed=1), holder.more and tf.random.normal([], seed=2)))
    assert len({float(f()[0]) for holder.more in (False, True) * 3}) == 6


def test_a_callee_that_is_given_new_code():
    def callee(x):
        return x

    def edited(x):
        return 2 * x

    follows(lambda x: callee(x), setting(callee, "__code__", edited.__code__))
