"""Random programs whose gradients must equal the eager ones, down to which of them are None.

They compute infinities and then mostly pass them over, leave inputs unused on some paths, and differentiate
by values that branches, loops and called functions made or passed on. The tape is inside or outside.
"""

import importlib.util
import random
import tempfile
import textwrap
from pathlib import Path

import numpy as np

import tailrace as tf

NAMES = "abcd"
CALLS = 4
FINITE = [
    "tf.sin({0})",
    "tf.tanh({0} * {1})",
    "0.5 * {0} + 0.25 * {1}",
    "tf.cos({0}) * w",
    "tf.tanh({0} + u)",
    "u * 1.5",
    "{0}[::-1] * 0.5",
    "tf.gather({0}, [1, 1]) * 0.5",
    "tf.gather(u, [0, 0]) * {0}",
    "tf.sin({0}) * tf.stop_gradient(tf.cos({1}))",
    "tf.nn.softmax({0})",
    "tf.tensor_scatter_nd_update({0}, [[0]], {1}[1:])",
    "tf.tensor_scatter_nd_max({0}, [[1]], tf.sin({1}[:1]))",
    "halved({0})",
    "tf.linalg.solve(tf.linalg.diag(tf.where({0} * {0} < 9, 4 + {0}, 1)), {1}[:, None])[:, 0]",
]
# Their slopes are not finite. The value of the first is.
SINGULAR = ["tf.sqrt({0} * zero)", "{0} / zero", "tf.math.log({0} * zero)", "tf.exp({0} * {0} + 800)"]
HEADER = """\
@tf.custom_gradient
def halved(x):
    return x / 2, lambda g: g / 2
"""
TAPES = {
    1: """\
with tf.GradientTape() as tape:
    tape.watch([x, y])
{body}
{after}
gradients = tape.gradient(loss, [{sources}])
""",
    2: """\
with tf.GradientTape() as outer:
    outer.watch([x, y])
    with tf.GradientTape() as tape:
        tape.watch([x, y])
{deeper}
    total = tf.reduce_sum(y)
    for k, g in enumerate([g for g in tape.gradient(loss, [{sources}]) if g is not None]):
        total += tf.reduce_sum(tf.sin(tf.convert_to_tensor(g) + k))
gradients = outer.gradient(total, [{sources}])
""",
}
ARGUMENTS = "zero, p, q, n, m"


class Generator:
    """Writes one program."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.helpers = []
        self.count = 0
        # Only a source that may be an item of a run-time list can be refused.
        self.has_list = False

    def fresh(self, prefix):
        self.count += 1
        return f"{prefix}{self.count}"

    def names(self, count):
        return self.random.sample(NAMES, count)

    def expression(self):
        forms = SINGULAR if self.random.random() < 0.15 else FINITE
        return self.random.choice(forms).format(*self.names(2))

    def value(self):
        return self.random.choice(NAMES) if self.random.random() < 0.3 else self.expression()

    def test(self, counters):
        tests = ["p", "q", "not p", "p and q", "n > m", *(f"{i} == {k}" for i in counters for k in (0, 1))]
        return self.random.choice(tests)

    def block(self, depth, counters, most=3):
        return "\n".join(self.statement(depth, counters) for _ in range(self.random.randint(1, most)))

    def inner(self, depth, counters):
        return textwrap.indent(self.block(depth - 1, counters), "    ")

    def statement(self, depth, counters):
        kinds = [self.assign] * 3 + [self.swap, self.trial, self.pick]
        if depth:
            kinds += [
                self.branch,
                self.branch,
                self.loop,
                self.loop,
                self.call,
                self.functional,
                self.collect,
            ]
        return self.random.choice(kinds)(depth, counters)

    def assign(self, depth, counters):
        return f"{self.random.choice(NAMES)} = {self.value()}"

    def swap(self, depth, counters):
        first, second = self.names(2)
        return f"{first}, {second} = {second}, {first}"

    def trial(self, depth, counters):
        name, trial = self.random.choice(NAMES), self.fresh("trial")
        form = self.random.choice(SINGULAR[1:] + FINITE[:2]).format(*self.names(2))
        return f"{trial} = {form}\nif tf.reduce_all(tf.math.is_finite({trial})):\n    {name} = {trial}"

    def pick(self, depth, counters):
        name, first, second = self.random.choice(NAMES), self.value(), self.value()
        return self.random.choice(
            [
                f"{name} = {first} if {self.test(counters)} else {second}",
                f"{name} = [{first}, {second}][n % 2]",
                f"{name} = {name} * min({name}[0] * 0 + 1, tf.exp(a[1] ** 2 + 800))",
            ]
        )

    def branch(self, depth, counters):
        text = f"if {self.test(counters)}:\n{self.inner(depth, counters)}"
        return text + f"\nelse:\n{self.inner(depth, counters)}" if self.random.random() < 0.6 else text

    def loop(self, depth, counters):
        i = self.fresh("i")
        text = f"for {i} in tf.range({self.random.choice('nm2')}):\n{self.inner(depth, [*counters, i])}"
        if self.random.random() < 0.3:
            jump = self.random.choice(["break", "continue"])
            text += f"\n    if {self.test([i])}:\n        {jump}\n{self.inner(1, [*counters, i])}"
        return text

    def call(self, depth, counters):
        name, body = self.fresh("helper"), self.inner(depth, [])
        self.helpers.append(
            f"@function\ndef {name}(a, b, c, d, {ARGUMENTS}):\n{body}\n"
            f"    return {self.value()}, {self.value()}\n"
        )
        first, second = self.names(2)
        return f"{first}, {self.random.choice([second, '_'])} = {name}(a, b, c, d, {ARGUMENTS})"

    def functional(self, depth, counters):
        first, second = self.names(2)
        pair = f"{first}, {second}"
        results = [f"({self.value()}, {self.value()})" for _ in range(2)]
        if self.random.random() < 0.5:
            return f"{pair} = tf.cond(q, lambda: {results[0]}, lambda: {results[1]})"
        body = f"lambda k, {pair}: (k + 1, *{results[0]})"
        return f"_, {pair} = tf.while_loop(lambda k, *_: k < m, {body}, (0, {pair}))"

    def collect(self, depth, counters):
        name, items, i = self.random.choice(NAMES), self.fresh("items"), self.fresh("i")
        loop = f"for {i} in tf.range(n + 1):\n    {self.assign(0, [])}\n"
        if self.random.random() < 0.5:
            self.has_list = True
            taken = self.random.choice(["[0]", "[-1]", "[0] * 0.5", "[-1] * 0.5"])
            return f"{items} = []\n{loop}    {items}.append({self.value()})\n{name} = {items}{taken}"
        array = "tf.TensorArray(tf.float64, n + 1, element_shape=[2], clear_after_read=False)"
        write = f"    {items} = {items}.write({i}, {self.value()})\n"
        return f"{items} = {array}\n{loop}{write}{name} = {items}.read({self.random.choice('0n')})"

    def program(self):
        """Return the text of a module whose `main` gives each gradient, after whether it is None."""
        order, is_inside = self.random.choice([1, 1, 1, 2]), self.random.random() < 0.6
        start = "a, b, c, d = x, y, tf.sin(x * w), tf.cos(y)"
        first, second = self.block(self.random.choice([1, 2]), []), self.block(1, [], most=2)
        if not is_inside:
            self.helpers.append(
                f"@function\ndef model(a, b, c, d, {ARGUMENTS}):\n{textwrap.indent(first, '    ')}\n"
                "    return a, b, c, d\n"
            )
            first, second = f"a, b, c, d = model(a, b, c, d, {ARGUMENTS})", self.assign(0, [])
        loss = " + ".join(f"tf.sin({name})" for name in self.names(self.random.randint(1, 3)))
        body = f"{start}\n{first}\nmiddle = {self.random.choice(NAMES)}\n{second}\nloss = {loss}"
        made = self.random.sample(["middle", *NAMES], self.random.choice([0, 1, 1, 2]))
        # Choosing among tensors is no operation in eager mode, so it works outside a tape too.
        before = self.random.choice(
            ["", "", "y = x if q else y\n", "for _ in tf.range(m):\n    x, y = y, x\n"]
        )
        after = self.random.choice(["", "", "loss = loss if p else a", "middle = [b, middle][m % 2]"])
        main = before + TAPES[order].format(
            after=after,
            body=textwrap.indent(body, " " * 4),
            deeper=textwrap.indent(body, " " * 8),
            sources=", ".join(["x", "y", "w", "u"][self.random.choice([0, 0, 2, 3]) :] + made),
        )
        main += "return [(g is None, zero if g is None else tf.convert_to_tensor(g)) for g in gradients]\n"
        decorator = "@function\n" if is_inside else ""
        main = f"{decorator}def main(x, y, {ARGUMENTS}):\n{textwrap.indent(main, '    ')}"
        return "\n\n".join([HEADER, *self.helpers, main])

    def arguments(self):
        floats = [tf.constant([self.random.uniform(0.2, 1) for _ in range(2)], tf.float64) for _ in range(2)]
        flags = [tf.constant(self.random.random() < 0.5) for _ in range(2)]
        counts = [tf.constant(self.random.randint(0, 3)) for _ in range(2)]
        return [*floats, tf.zeros(2, tf.float64), *flags, *counts]


def _load(path, function):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    w, u = (tf.Variable(values, dtype=tf.float64) for values in ([0.7, -0.4], [0.3, 0.9]))
    vars(module).update(tf=tf, function=function, w=w, u=u)
    spec.loader.exec_module(module)
    return module.main


def _difference(got, want):
    for i, ((is_none, g), (should_be_none, expected)) in enumerate(zip(got, want, strict=True)):
        if bool(is_none) != should_be_none:
            return f"gradient {i} is {None if is_none else g}, not {None if should_be_none else expected}"
        # Whether a sum is an infinity or NaN may depend on the order of its terms.
        g, expected = (np.where(np.isfinite(x), x, np.nan) for x in (g.numpy(), expected.numpy()))
        if not np.allclose(g, expected, rtol=1e-7, atol=1e-9, equal_nan=True):
            return f"gradient {i} is {g}, not {expected}"
    return None


def check(seed: int) -> None:
    """Raise AssertionError, with the program's text, if its gradients in a graph are not the eager ones."""
    generator = Generator(seed)
    source = generator.program()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"gradients_{seed}.py")
        path.write_text(source)
        eager, compiled = _load(path, lambda f: f), _load(path, tf.function)
        for arguments in (generator.arguments() for _ in range(CALLS)):
            want = eager(*arguments)
            try:
                problem = _difference(compiled(*arguments), want)
            except Exception as error:
                is_refusal = isinstance(error, tf.errors.OperatorNotAllowedInGraphError)
                if is_refusal and generator.has_list and "This source is in a list" in str(error):
                    assert str(path) in str(error), f"seed {seed}: the refusal has no line\n{source}"
                    return
                raise AssertionError(f"seed {seed}: {error!r}\n{source}") from error
            shown = [x.numpy().tolist() for x in arguments]
            assert problem is None, f"seed {seed}: {problem}, for x, y, {ARGUMENTS} = {shown}\n{source}"


def show(seed):
    return Generator(seed).program()
