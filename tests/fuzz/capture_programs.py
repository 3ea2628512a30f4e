"""Random programs that read nested Python state, as globals and as arguments, which changes between calls."""

import random
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tailrace as tf

PRELUDE = """\
import collections, dataclasses, math, random, types
import numpy as np
import tailrace as tf

Pair = collections.namedtuple("Pair", "a b")
rng = np.random.default_rng(0)

class Plain:
    def __init__(self, a, b):
        self.a, self.b = a, b

    @property
    def first(self):
        return self.a

class Layer(tf.Module):
    def __init__(self, a, b):
        self.a, self.b = a, b

    def second(self):
        return self.b

class Slots:
    __slots__ = ("a", "b", "__weakref__")

    def __init__(self, a, b):
        self.a, self.b = a, b

@dataclasses.dataclass
class Record:
    a: object

def record(a, b):
    made = Record(a)
    made.b = b
    return made

class Batch(dict):
    def __init__(self, a, b):
        super().__init__(a=a)
        self.b = b

def enclosed(a, b):
    def get(which):
        return a if which == "a" else b

    def put(which, value):
        nonlocal a, b
        a, b = (value, b) if which == "a" else (a, value)

    return types.SimpleNamespace(get=get, put=put)
"""


class Holder(NamedTuple):
    """How to make something that holds two values, and for each of them, ways to read it and to write it."""

    make: str
    reads: tuple
    writes: tuple


_ATTRIBUTES = ("{}.a = {}", "{}.b = {}")
_POSITIONS = ("{}[0] = {}", "{}[1] = {}")
HOLDERS = [
    Holder(
        "Plain({}, {})", (["{}.a", "{}.first", "getattr({}, 'a')"], ["{}.b", "vars({})['b']"]), _ATTRIBUTES
    ),
    Holder("Layer({}, {})", (["{}.a"], ["{}.b", "{}.second()"]), _ATTRIBUTES),
    Holder("Slots({}, {})", (["{}.a"], ["{}.b"]), _ATTRIBUTES),
    Holder("record({}, {})", (["{}.a"], ["{}.b", "getattr({}, 'b', 0)"]), _ATTRIBUTES),
    Holder("types.SimpleNamespace(a={}, b={})", (["{}.a"], ["{}.b"]), _ATTRIBUTES),
    Holder("Batch({}, {})", (["{}['a']"], ["{}.b"]), ("{}['a'] = {}", "{}.b = {}")),
    Holder(
        "dict(a={}, b={})",
        (
            ["{}['a']", "list({}.values())[0]", "dict({})['a']"],
            ["{}.get('b')", "{{**{}}}['b']", "{}.copy()['b']"],
        ),
        ("{}['a'] = {}", "{}['b'] = {}"),
    ),
    Holder(
        "[{}, {}]",
        (
            ["{}[0]", "[v for v in {}][0]", "{}[:1][0]"],
            ["{}[-1]", "next(reversed({}))", "[*{}][1]", "({} + [0])[1]"],
        ),
        _POSITIONS,
    ),
    Holder("collections.deque([{}, {}], 2)", (["{}[0]"], ["{}[1]", "list({})[1]"]), _POSITIONS),
    Holder("Pair({}, {})", (["{}.a", "{}[0]"], ["{}.b", "{}._asdict()['b']"]), ()),
    Holder("enclosed({}, {})", (["{}.get('a')"], ["{}.get('b')"]), ("{}.put('a', {})", "{}.put('b', {})")),
]
# For each kind of leaf: its text, given a small whole number, and ways to get a new `x` from it.
LEAVES = {
    "float": (
        "{} / 4",
        ["x * {0}", "x + math.exp(-{0})", "(x + 1 if {0} > 1 else x - {0})", "x + max({0}, 1.0)"],
    ),
    "int": ("{}", ["x + {0} % 3", "x * 0.5 ** {0}", "x + sum(range({0}))", "tf.roll(x, {0}, 0)"]),
    "flag": ("{} % 2 == 0", ["(x * 2 if {0} else x)", "x + ({0} and 1.0 or 3.0)"]),
    "optional": ("[None, 1.5, 2.5][{} % 3]", ["(x if {0} is None else x * {0})"]),
    "text": ("['sin', 'cos'][{} % 2]", ["getattr(tf, {0})(x)"]),
    "function": ("[tf.sin, tf.cos, lambda x: x / 2][{} % 3]", ["{0}(x)"]),
    "tensor": (
        "tf.constant([1.0, 2.0, {}])",
        ["x * {0}", "(x if {0}[2] > 4 else -x)", "x + tf.add_n([{0}, x])"],
    ),
    "variable": ("tf.Variable([1.0, 2.0, {}])", ["x + {0}", "(x if {0} is shared else x - {0})"]),
    "array": ("np.float32([1, 2, {}])", ["x * {0}", "x + {0}[2]", "x + {0}[::-1]", "x - tf.reduce_max({0})"]),
    "table": (
        "np.full((400, 3), {}, 'f')",
        ["x + {0}[-1]", "x + tf.reduce_mean({0}, 0)", "x + tf.gather({0}, 399)"],
    ),
}
# These need the value itself, which an argument does not have.
_CAPTURED_ONLY = {
    "float": ["x + np.interp({0}, [0, 3], [1, 2])", "x + np.sqrt({0})"],
    "tensor": ["x + float({0}.numpy().sum())"],
    "array": ["x + np.cumsum({0})", "x * {0}.mean()", "x + (1 - {0})", "x + {0}.tolist()"],
    "table": ["x + {0}.max(0)", "x + {0}[[0, 399]].sum(0)"],
}
_DRAWS = ["x + np.random.rand()", "x * rng.uniform(1, 2, 3)", "(x if random.random() < 0.5 else -x)"]


class Node(NamedTuple):
    """A leaf of some kind, or a holder of two more."""

    kind: object
    parts: tuple = ()


class Program(NamedTuple):
    """`changes` are statements, of which one runs before each call but the first."""

    source: str
    changes: list


def _node(rng, depth):
    if depth == 0 or rng.random() < 0.25:
        return Node(rng.choice(list(LEAVES)))
    return Node(rng.choice(HOLDERS), (_node(rng, depth - 1), _node(rng, depth - 1)))


def _text(rng, node):
    if node.kind == "variable" and rng.random() < 0.3:
        return "shared"
    if not node.parts:
        return LEAVES[node.kind][0].format(rng.randrange(1, 9))
    return node.kind.make.format(*(_text(rng, part) for part in node.parts))


def _use(rng, name, node):
    text = name
    while node.parts:
        side = rng.randrange(2)
        text, node = rng.choice(node.kind.reads[side]).format(text), node.parts[side]
    uses = LEAVES[node.kind][1] + (_CAPTURED_ONLY.get(node.kind, []) if name != "given" else [])
    return rng.choice(uses).format(text)


def _change(rng, name, node):
    """Return a function that gives a statement, which replaces or alters one part with a new value."""
    text, write = name, f"{name} = {{}}"
    target = node
    while node.parts and rng.random() < 0.85:
        side = rng.randrange(2)
        if node.kind.writes:
            write, target = node.kind.writes[side].format(text, "{}"), node.parts[side]
        text, node = node.kind.reads[side][0].format(text), node.parts[side]
    if node.kind in ("array", "table") and rng.random() < 0.6:
        return lambda: f"{text}[-1] = {rng.randrange(9)}"
    return lambda: write.format(_text(rng, target))


def generate(rng):
    """Return a program whose `main(x, given)` reads `first`, `second` and its argument."""
    roots = {name: _node(rng, 2) for name in ("first", "second", "given")}
    is_converted = rng.random() < 0.85
    functions, body = [], []
    for i in range(rng.randint(2, 4)):
        name = rng.choice(list(roots))
        use = _use(rng, name, roots[name])
        while not is_converted and "[2] > 4" in use:
            use = _use(rng, name, roots[name])
            is_converted = rng.random() < 0.1
        place = rng.choice(["here", "here", "callee", "compiled", "branch", "loop", "draw"])
        if place in ("callee", "compiled"):
            decorator = "@tf.function\n" * (place == "compiled")
            functions.append(f"{decorator}def part{i}(x, given):\n    return {use}\n")
            body.append(f"x = part{i}(x, given)")
        elif place == "here" or not is_converted:
            body.append(f"x = {use}")
        elif place == "draw":
            body += [f"x = {rng.choice(_DRAWS)}", f"x = {use}"]
        else:
            body += ["if x[0] > 0:" if place == "branch" else "for _ in tf.range(2):", f"    x = {use}"]
    lines = [PRELUDE, "shared = tf.Variable([3.0, 2.0, 1.0])"]
    lines += [f"{name} = {_text(rng, node)}" for name, node in roots.items()]
    lines += ["", *functions, f"@tf.function(autograph={is_converted})", "def main(x, given):"]
    lines += [f"    {line}" for line in (*body, "return x")]
    # The same few places change again and again, which is what makes them inputs of the graph.
    places = [_change(rng, name, roots[name]) for name in rng.choices(list(roots), k=3)]
    return Program("\n".join(lines) + "\n", [rng.choice(places)() for _ in range(7)])


def show(seed):
    program = generate(random.Random(seed))
    return program.source.removeprefix(PRELUDE) + "\n# Between calls:\n" + "\n".join(program.changes)


def _call(names, x, seed, eagerly):
    random.seed(seed), np.random.seed(seed)
    names["rng"].bit_generator.state = np.random.default_rng(seed).bit_generator.state
    tf.config.run_functions_eagerly(eagerly)
    try:
        return names["main"](x, names["given"]).numpy()
    finally:
        tf.config.run_functions_eagerly(False)


def check(seed):
    """Raise AssertionError unless each call gives what the Python gives."""
    program, x = generate(random.Random(seed)), tf.constant([0.5, -1.0, 2.0])
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("error", tf.FallbackWarning)
        warnings.simplefilter("ignore", tf.RetracingWarning)
        path, names = Path(folder, f"captures_{seed}.py"), {"__name__": f"captures_{seed}"}
        path.write_text(program.source)
        exec(compile(program.source, path, "exec"), names)
        for turn, change in enumerate(["pass", *program.changes]):
            exec(change, names)
            expected = _call(names, x, turn, eagerly=True)
            # Only a call that comes again is served by native code alone.
            for _ in range(4 if (seed + turn) % 3 == 0 else 1):
                try:
                    np.testing.assert_allclose(_call(names, x, turn, eagerly=False), expected, 1e-4, 1e-4)
                except Exception as error:
                    raise AssertionError(f"{show(seed)}\n# Wrong after {turn} changes: {error}") from error
