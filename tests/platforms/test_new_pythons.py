"""What newer Pythons add to the language. Each program is text, which an older one could not compile."""

import ast
import builtins
import importlib.util
import linecache
import os
import re
import select
import subprocess
import sys
import textwrap
import types

import pytest

import tailrace as tf
from tailrace._src.autograph import upcalls
from tailrace._src.autograph.rewrite import functions, pipeline
from tailrace._src.autograph.rewrite.sources import Definition


def since(*version):
    return pytest.mark.skipif(sys.version_info < version, reason="this Python is too old")


@pytest.fixture
def module_of(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)

    def load(source, name="program"):
        (path := tmp_path / f"{name}.py").write_text("import tailrace as tf\n" + textwrap.dedent(source))
        spec = importlib.util.spec_from_file_location(name, path)
        monkeypatch.setitem(sys.modules, name, module := importlib.util.module_from_spec(spec))
        spec.loader.exec_module(module)
        return module

    return load


def plain(result):
    return tf.nest.map_structure(lambda x: tf.convert_to_tensor(x).numpy().tolist(), result)


def assert_as_in_python(function, *values, signature=None):
    compiled = tf.function(function, input_signature=signature)
    for value in values or (3.0, -3.0):
        assert plain(compiled(tf.constant(value))) == plain(function(tf.constant(value)))
    assert compiled.experimental_get_tracing_count() == 1
    return compiled


ANNOTATED = """
    import dataclasses
    from typing import TYPE_CHECKING

    if TYPE_CHECKING:
        from elsewhere import Array

    @tf.function
    def doubled(x: Array, by: Array | float = 2.0) -> Array:
        def inner(y: Array) -> list[Array]:
            z: Array = y * by
            return [z]

        return tf.function(inner)(x)[0] if x > 0 else x

    @tf.custom_gradient
    def clipped(x: Array) -> Array:
        def gradient(upstream: Array) -> Array:
            return upstream * 0.5

        return x, gradient

    @tf.recompute_grad
    def squared(x: Array) -> Array:
        return x * x

    class Model(tf.Module):
        def __init__(self, other: Model | None = None):
            self.w = tf.Variable(2.0)

        @tf.function(input_signature=[tf.TensorSpec([])])
        def __call__(self: Model, x: Array) -> Array:
            return self.w * x

        @tf.function
        def plus(self, other: Model) -> Array:
            return self.w + other.w

    @dataclasses.dataclass
    class Batch:
        x: Array
        rest: Batch | None = None

    class Chain(tf.experimental.ExtensionType):
        x: tf.Tensor
        rest: Chain | None = None

    class Weight(tf.Variable):
        def __init__(self, value: Array, like: Weight | None = None):
            super().__init__(value)

    def add_one(x: Array) -> Array:
        return x + 1
"""


@since(3, 14)
def test_annotations_may_name_what_is_not_defined(module_of, tmp_path):
    m, x = module_of(ANNOTATED), tf.constant(3.0)
    assert plain([m.doubled(x), m.doubled(-x), m.Model()(x), m.Model().plus(m.Model())]) == [6, -3, 6, 4]
    with pytest.raises(TypeError, match=r"Binding inputs.*Array"):
        m.doubled()
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = m.squared(m.clipped(x))
    assert tape.gradient(y, x) == 3
    assert tf.function(lambda batch: m.Batch(batch.x + 1))(m.Batch(x)).x == 4
    assert tf.function(lambda chain: chain.x + chain.rest.x)(m.Chain(x, m.Chain(x))) == 6
    assert m.Weight(1.0) + 1 == 2
    assert list(tf.data.Dataset.range(2).map(m.add_one).as_numpy_iterator()) == [1, 2]
    assert plain(tf.map_fn(m.add_one, tf.range(2))) == plain(tf.vectorized_map(m.add_one, tf.range(2)))
    tf.saved_model.save(m.Model(), tmp_path / "saved")
    assert tf.saved_model.load(tmp_path / "saved")(x) == 6


@since(3, 14)
def test_libraries_get_the_arguments_of_such_functions(module_of):
    from tailrace._src.standin.private.decorators import getfullargspec

    m = module_of(ANNOTATED)
    found = [getfullargspec(f).args for f in (m.doubled, m.add_one, m.Model)]
    assert found == [["x", "by"], ["x"], ["self", "other"]]


def test_the_annotations_of_an_inner_function_are_not_rewritten(module_of):
    m = module_of("""
        def f(x):
            def inner(y: type(0) or float) -> list[int]:
                return y

            return inner(x)
    """)
    assert "def inner(y: type(0) or float) -> list[int]:" in tf.autograph.to_code(m.f)


@since(3, 12)
def test_type_parameters(module_of):
    m = module_of("""
        class Box[T]:
            def larger[U: Undefined](self, x: U) -> T:
                return x + len(T.__name__ + U.__name__) if x > 0 else x

        def f[T, *Ts](x: T) -> T:
            type Pair[K] = tuple[K, Undefined]

            def inner[V](y: V) -> V:
                while y < 10:
                    y += len(V.__name__ + Ts.__name__)
                return y

            class Local[W](Box[W]):
                pass

            if x > 0:
                type Alias = list[T]
                x += len(Alias.__name__)
            return inner(x) + Local().larger(x) + len(Pair.__name__)
    """)
    assert_as_in_python(m.f)


@since(3, 14)
def test_template_strings_follow_what_they_capture(module_of):
    m = module_of("""
        SCALE, SHIFTS = 2.0, [1.0]

        def evaluated(template):
            x, scale, shifts = template.values
            return x * scale + shifts[0]

        def f(x):
            try:
                template = t"{x if x > 0 else -x} * {SCALE!r:>{4}} + {SHIFTS}"
            except KeyError, IndexError:
                return x
            return evaluated(template) + len(template.interpolations[1].expression)
    """)
    compiled, x = assert_as_in_python(m.f), tf.constant(1.0)
    for step in range(6):
        m.SCALE, m.SHIFTS[0] = step // 2 + 3.0, (step + 1) // 2 + 5.0
        assert compiled(x) == m.f(x)


def sums(x, y):
    return sum(map(lambda a, b: a * b, x, y, strict=True))


@since(3, 14)
def test_strict_map():
    anything, x = tf.TensorSpec([None]), tf.constant([1.0, 2.0])
    for compiled in tf.function(sums), tf.function(sums, input_signature=[anything] * 2):
        assert compiled(x, x) == 5
        with pytest.raises(ValueError, match=r"map\(\) argument"):
            compiled(x, x[:1])
    with pytest.raises(ValueError, match=r"map\(\) argument 2 is shorter"):
        tf.function(sums)([1, 2], [1])


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="it has the option")
def test_map_refuses_strict_where_python_does():
    with pytest.raises(TypeError, match="takes no keyword arguments"):
        tf.function(sums)([1], [1])


@since(3, 15)
def test_unpacking_in_comprehensions(module_of):
    m = module_of("""
        def f(x):
            rows = [*(v, -v if v > 1 else v) for v in x]
            entries = {**{name: x[0], "last": len(name)} for name in ("a", "bc")}
            lazy = (*range(n) for n in (1, 2))
            nested = lambda: [*[*pair for pair in [(n, n)]] for n in range(2)]
            count = len({*"ab" for _ in range(2)})
            return tf.stack(rows), entries, sum(*[v, v] for v in x if v > 0), list(lazy), nested(), count
    """)
    assert_as_in_python(m.f, [1.0, 2.0], [3.0, -1.0])
    assert_as_in_python(m.f, [1.0, 2.0], [3.0, -1.0, 4.0], signature=[tf.TensorSpec([None])])


def test_the_trees_of_such_comprehensions_convert_on_any_python():
    def blank(x): ...

    tree = ast.parse("def blank(x): return [(v, -v) for v in x], {{k: x[0]}: 0 for k in 'ab'}").body[0]
    rows, entries = tree.body[0].value.elts
    rows.elt, entries.value = ast.copy_location(ast.Starred(rows.elt, ast.Load()), rows), None
    code = pipeline.compiled(Definition(tree, ""), blank.__code__, {})
    made = functions.remade(blank, code, (types.CellType(upcalls.namespace),))
    assert plain(tf.function(made)(tf.constant([1, 2]))) == ([1, -1, 2, -2], {"a": 1, "b": 1})


@pytest.mark.parametrize("kind", ["MappingProxyType", pytest.param("frozendict", marks=since(3, 15))])
def test_read_only_mappings(module_of, kind):
    m = module_of(f"""
        import copy
        from types import MappingProxyType

        frozen = {kind}
        # A proxy is a view, for which no copy can stand.
        carried = dict if frozen is MappingProxyType else frozen
        RATES, TABLE = frozen({{"a": 2.0, "more": [1.0]}}), frozen({{0: 5.0, 1: 7.0}})

        def f(x):
            state = carried({{"total": x, "n": 0}})
            while state["total"] < 20:
                state = carried({{**state, "total": state["total"] + RATES["a"], "n": state["n"] + 1}})
            n = state["n"]
            picked = TABLE[n % 2] + TABLE.get(n % 3, -1.0) + (1.0 if n % 4 in TABLE else 0.0)
            return state["total"] + picked + RATES.get("b", 0.0) + sum(TABLE.values())

        def g(x):
            return x + copy.deepcopy(dict(frozen({{"inner": RATES["more"]}})))["inner"][0]

        def h(x):
            return x + sum(value[0] for name, value in RATES.items() if name == "more")
    """)
    x = tf.constant(1.0)
    pairs = [(assert_as_in_python(f), f) for f in (m.f, m.g, m.h)]
    for step in range(3):
        if step % 2:
            m.RATES["more"][0] += 1
        else:
            m.RATES, m.TABLE = m.frozen({**m.RATES, "b": 3.0 + step}), m.frozen({0: 6.0 + step, 1: 7.0})
        assert [compiled(x) for compiled, _ in pairs] == [f(x) for _, f in pairs]
    swapped = tf.function(lambda pair: m.frozen({"a": pair["b"], "b": pair["a"]}))
    for value in x, x + 1:
        result = swapped(m.frozen({"a": value, "b": -value}))
        assert type(result) is getattr(builtins, kind, types.MappingProxyType) and result["a"] == -value
    assert swapped.experimental_get_tracing_count() == 1


@since(3, 15)
@pytest.mark.parametrize("autograph", [True, False])
def test_lazy_imports(module_of, autograph):
    settings = module_of("SCALE = 2.0\ndef shifted(x): return x + SCALE", "settings")
    m = module_of("""
        lazy import settings
        lazy import numpy as np
        lazy import absent
        lazy from settings import shifted

        def f(x, rarely=False):
            return absent.f(x) if rarely else shifted(x) * settings.SCALE * float(np.sqrt(4.0))
    """)
    compiled, x = tf.function(m.f, autograph=autograph), tf.constant(1.0)
    assert [compiled(x), compiled(x), compiled.experimental_get_tracing_count()] == [12, 12, 1]
    settings.SCALE = 3.0
    assert compiled(x) == 24


TYPED = """
import math, tailrace as tf
@tf.function
def f(x):
    class Local:
        def sign(self): return 1 if x > 0 else -1
    while abs(x) < 10: x *= math.floor(2.5)
    return x + Local().sign()

g = tf.function(lambda x: x if x > 0 else -x)
print("got", *[int(h(tf.constant(x))) for h in (f, g) for x in (3, -3)])
"""


def test_text_that_python_keeps_by_code_object(monkeypatch, capsys):
    entry = len(TYPED), None, TYPED.splitlines(True), "<stdin>"
    monkeypatch.setattr(linecache, "_interactive_cache", {("<stdin-7>", "f", 3): entry}, raising=False)
    exec(compile(TYPED, "<stdin-7>", "exec"), {"__name__": "__main__"})
    assert capsys.readouterr().out == "got 13 -13 3 3\n"


@since(3, 13)
@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a terminal")
@pytest.mark.parametrize("prompt", ["usual", "basic"])
def test_functions_typed_at_the_prompt(tmp_path, prompt):
    settings = {"TERM": "xterm", "PYTHON_HISTORY": str(tmp_path / "history")}
    # The usual prompt would indent what is typed, unless it is pasted.
    keys = f"\x1b[200~{TYPED.strip()}\x1b[201~"
    if prompt == "basic":
        settings["PYTHON_BASIC_REPL"], keys = "1", TYPED.strip()
    keyboard, terminal = os.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)

    def read_until(pattern):
        shown = b""
        while not re.search(pattern, shown) and select.select([keyboard], [], [], 60)[0]:
            shown += os.read(keyboard, 4096)
        return shown

    with subprocess.Popen([sys.executable, "-q"], env=os.environ | settings, **streams) as python:
        try:
            read_until(b">>>")
            os.write(keyboard, keys.encode())
            read_until(b"print")
            os.write(keyboard, b"\r\r")
            shown = read_until(rb"got -?\d.*\n|Error.*\n")
        finally:
            python.kill()
            os.close(keyboard)
            os.close(terminal)
    assert b"got 13 -13 3 3" in shown, shown.decode()


@pytest.mark.parametrize(
    ("module", "package", "use"),
    [
        ("farmhash", "cityhash", lambda: tf.strings.to_hash_bucket_fast(["a"], 3)),
        ("siphash24", "siphash24", lambda: tf.strings.to_hash_bucket_strong(["a"], 3, [1, 2])),
        ("re2", "google-re2", lambda: tf.strings.regex_full_match(["é"], r"\p{Greek}*?unseen")),
    ],
)
def test_a_package_without_a_wheel_is_named_where_it_is_needed(monkeypatch, module, package, use):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ModuleNotFoundError, match=f"pip install {package}"):
        use()
