"""Writes random programs as Python source. Each statement is tried eagerly, which gives its shape.

Floats hold small integers, so every order of summing gives the same bits and results are compared exactly.
What rounds, such as `exp`, is only ever returned.
"""

import contextlib
import math
import textwrap
from typing import NamedTuple

import numpy as np
from fuzz.expressions import COMPLEX, EXACT, ROUNDED, Expressions, Rejected

import tailrace as tf

# Around the sizes at which the back end changes its method.
_SIZES = [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 65]
_LONG = [0, 100, 127, 128, 129, 257, 512, 513, 640, 1025, 2048, 2500, 8193, 32768, 32769, 40960]
_ROW_COUNTS, _LANE_SIZES = [4, 10, 21, 37], [1, 2, 3, 4, 5, 6]
_DTYPES = ["float32"] * 9 + ["int32"] * 3 + ["float64"] * 2
_DTYPES += ["int64", "int8", "uint8", "int16", "uint32", "float16", *COMPLEX, "bool"]
_MOST_ELEMENTS, _LARGEST = 140_000, 64


class Program(NamedTuple):
    """The function is `main`. Each call is a list of arrays. It returns exact and rounded results."""

    source: str
    signature: list
    variables: dict
    calls: list


def generate(random, meets=False):
    """Return a program, given a `random.Random`. If it `meets`, it has all-reduces."""
    return _Writer(random, meets).program()


class _Writer(Expressions):
    def __init__(self, random, meets):
        self.meets = meets
        self.random, self.rng = random, np.random.default_rng(random.randrange(2**16))
        self.sizes = [random.choice(_SIZES) for _ in range(3)]
        self.sizes += [random.choice(_LONG) for _ in range(random.choice([0, 0, 1, 2]))]
        self.unknown = {n for n in self.sizes if random.random() < 0.5} if self.chance(0.6) else set()
        self.usual_dtype = random.choice(_DTYPES)
        self.inputs, self.variables, self.values = {}, {}, {"tf": tf}
        self.lines, self.scope, self.unused, self.rounded = [], [], [], []
        self.count = self.depth = 0
        self.counters = []
        # A program that favours a few operations chains them in ways that an even mix seldom does.
        favoured = random.sample(list(EXACT), random.choice([0, 2, 3, 5]))
        self.weights = [count * (12 if method in favoured else 1) for method, count in EXACT.items()]

    def chance(self, probability):
        return self.random.random() > 1 - probability

    def name(self, letter):
        self.count += 1
        return f"{letter}{self.count}"

    def shape(self, x):
        return tuple(self.values[x].shape)

    def dtype(self, x):
        return self.values[x].dtype.name

    def some_shape(self, rank=None):
        rank = self.random.choice([0, 1, 1, 2, 2, 2, 2, 3, 3, 4]) if rank is None else rank
        shape = [self.random.choice(self.sizes) for _ in range(rank)]
        while math.prod(shape) > _MOST_ELEMENTS:
            others = sorted(range(rank), key=shape.__getitem__)
            shape[next((i for i in others if shape[i] > 3), 0)] = self.random.choice([1, 2, 3])
        return tuple(shape)

    def data(self, shape, dtype, low=-4, high=5):
        if dtype == "bool":
            return np.asarray(self.rng.random(shape) < 0.5)
        array = self.rng.integers(max(low, 0) if dtype[0] == "u" else low, max(high, low + 1), shape)
        if dtype in COMPLEX:
            array = array + 1j * self.rng.integers(low, high, shape)
        return np.asarray(array).astype(dtype)

    def input(self, shape, dtype, low=-4, high=5):
        """Add a parameter."""
        self.limit(shape)
        name = self.name("x")
        self.inputs[name] = tuple(shape), dtype, low, high
        self.values[name] = tf.constant(self.data(shape, dtype, low, high))
        return name

    def limit(self, shape):
        if math.prod(n or 1 for n in shape) > 2 * _MOST_ELEMENTS:
            raise Rejected

    def pick(self, fits=lambda x: True, shape=None, dtype=None, fresh=0.1):
        """Return a value that fits, most often a recent one, or else a new input of this shape."""
        found = [x for x in self.scope if fits(x) and dtype in (None, self.dtype(x))]
        if found and not self.chance(fresh):
            return found[-1] if self.chance(0.5) else self.random.choice(found)
        usual = self.usual_dtype if self.chance(0.85) else self.random.choice(_DTYPES)
        x = self.input(self.some_shape() if shape is None else shape, dtype or usual)
        if not fits(x):
            raise Rejected
        self.scope.append(x)
        return x

    def like(self, shape, dtype):
        return self.pick(lambda x: self.shape(x) == tuple(shape), shape, dtype)

    def scalar(self, high):
        """Return an integer below `high` that only the run knows."""
        if self.counters and high >= 3 and self.chance(0.7):
            return self.random.choice(self.counters)
        return self.input((), "int32", 0, high + self.chance(0.05))

    # Statements.

    def run(self, text):
        try:
            exec(text, self.values)
        except (tf.errors.OpError, ValueError, TypeError, IndexError):
            raise Rejected from None

    def emit(self, text):
        self.run(text)
        self.lines += text.split("\n")

    def tamed(self, text, dtype):
        """Bring numbers back to where their sums and products are exact."""
        if dtype in COMPLEX:
            return f"tf.cast(tf.math.real({text}) % 7, tf.{dtype})"
        return f"({text}) % 7" if dtype.startswith("float") else text

    def define(self, text):
        self.run(f"_ = {text}")
        name, value = self.name("t"), tf.convert_to_tensor(self.values["_"])
        self.limit(value.shape)
        if value.shape.rank > 5:
            raise Rejected
        if value.dtype.numpy.kind in "fc" and not np.abs(value.numpy()).max(initial=0) <= _LARGEST:
            if not np.isfinite(value.numpy()).all():
                raise Rejected
            text = self.tamed(text, value.dtype.name)
            self.run(f"_ = {self.tamed('_', value.dtype.name)}")
        self.values[name] = self.values["_"]
        self.lines.append(f"{name} = {text}")
        self.add(name)
        return name

    def add(self, name):
        self.scope.append(name)
        self.unused.append(name)

    def statement(self):
        kinds = [(self.expression, 16), (self.update, 2.5), (self.check, 0.4)]
        kinds += [(self.meeting, 5)] * self.meets
        if self.depth < 2:
            kinds += [(self.branch, 1.2), (self.loop, 1.8), (self.gradient, 1.2), (self.mapped, 1.5)]
        kinds += [(self.rounding, 1.2), (self.loops, 0.4)] * (not self.depth)
        for _ in range(8):
            saved = [list(some) for some in (self.lines, self.scope, self.unused, self.counters)], self.depth
            try:
                return self.random.choices(*zip(*kinds))[0]()
            except Rejected:
                (self.lines, self.scope, self.unused, self.counters), self.depth = saved

    def expression(self):
        for _ in range(self.random.choice([1, 1, 2])):
            self.define(self.random.choices(list(EXACT), self.weights)[0](self))

    def meeting(self):
        x = self.pick(lambda x: self.dtype(x) in ("float32", "float64"))
        self.define(f"tf.distribute.get_replica_context().all_reduce('MEAN', {x})")

    def rounding(self):
        x = self.pick(lambda x: self.dtype(x) in ("float32", "float64"))
        axis = self.random.randrange(len(self.shape(x))) if self.shape(x) and self.chance(0.4) else -1
        self.emit(f"{(name := self.name('r'))} = {self.random.choice(ROUNDED).format(x=x, axis=axis)}")
        self.rounded.append(name)

    def check(self):
        self.lines.append(f"tf.Assert({self.condition()} | {self.condition()}, ['a check failed'])")

    def condition(self):
        if self.chance(0.5):
            return f"({self.scalar(3)} {self.random.choice(['> 0', '!= 1', '< 1'])})"
        x = self.pick(lambda x: self.dtype(x) not in COMPLEX)
        return f"(tf.reduce_sum(tf.cast({x} != tf.zeros_like({x}), tf.int32)) % 3 > 0)"

    def variable(self, x):
        shape, dtype = self.shape(x), self.dtype(x)
        found = [v for v in self.variables if (self.shape(v), self.dtype(v)) == (shape, dtype)]
        if found and self.chance(0.75):
            return self.random.choice(found)
        self.variables[name := self.name("v")] = self.data(shape, dtype)
        self.values[name] = tf.Variable(self.variables[name])
        return name

    def update(self):
        x = self.pick(lambda x: self.dtype(x) != "bool")
        v, shape, dtype = self.variable(x), self.shape(x), self.dtype(x)
        for _ in range(self.random.randint(1, 3)):
            if self.chance(0.4):
                self.define(f"{v}.read_value()")
            if self.chance(0.3):
                self.expression()
            x, kind = self.like(shape, dtype), self.random.randrange(8 if shape and shape[0] else 4)
            if self.chance(0.06):
                self.emit(f"tf.py_function(lambda x: {v}.assign_add(x), [{x}], [])")
            elif kind < 2:
                self.emit(f"{v}.{self.random.choice(['assign', 'assign_add', 'assign_sub'])}({x})")
            elif kind == 2:
                self.emit(f"{v}.assign({self.variable(x)} - {x})")
            elif kind == 3:
                self.emit(f"{v}.assign({self.shuffled(v)} + {x})")
            elif kind < 6:
                row = self.like(shape[1:], dtype) if kind == 4 else f"{v}[{self.scalar(shape[0])}] + 1"
                self.emit(f"{v}[{self.scalar(shape[0])}].assign({row})")
            else:
                count = self.random.choice(self.sizes[:3])
                rows, at = self.like((count, *shape[1:]), dtype), self.input((count,), "int32", 0, shape[0])
                self.emit(f"{v}.scatter_{self.random.choice(['add', 'sub'])}(tf.IndexedSlices({rows}, {at}))")
        if self.chance(0.5):
            self.define(f"{v}.read_value()")

    @contextlib.contextmanager
    def block(self, head, parent):
        """Collect statements under a heading, in the list `parent`."""
        saved = self.lines, list(self.scope), list(self.unused)
        self.lines, self.depth = [], self.depth + 1
        yield
        parent += [head, *("    " + line for line in self.lines or ["pass"])]
        (self.lines, self.scope, self.unused), self.depth = saved, self.depth - 1

    def statements(self, least, most):
        for _ in range(self.random.randint(least, most)):
            self.statement()

    def successor(self, x):
        """Return a value that can take the place of `x` after a branch or in a loop."""
        shape, dtype = self.shape(x), self.dtype(x)
        if self.chance(0.7):
            return self.like(shape, dtype)
        return self.pick(lambda y: len(self.shape(y)) == len(shape), shape, dtype)

    def branch(self):
        models, lines = [self.pick() for _ in range(self.random.randint(1, 2))], []
        names = [self.name("b") for _ in models]
        for head in f"if {self.condition()}:", "else:":
            with self.block(head, lines):
                self.statements(0, 2)
                self.lines += [f"{name} = {self.successor(x)}" for name, x in zip(names, models)]
        self.emit("\n".join(lines))
        for name in names:
            self.add(name)

    def loop(self):
        starts = [self.pick() for _ in range(self.random.randint(1, 2))]
        names, i, count = [self.name("c") for _ in starts], self.name("i"), self.input((), "int32", 0, 4)
        count = self.scalar(3) if self.counters and self.chance(0.5) else count
        kind, items = self.random.choice(["", "", "array", "growing", "list"]), self.name("items")
        lines = [f"{name} = {x}" for name, x in zip(names, starts)]
        self.run("\n".join([*lines, f"{i} = tf.constant(0)"]))
        is_while = self.chance(0.3)
        lines += [f"{i} = tf.constant(0)"] * is_while
        with self.block(f"while {i} < {count}:" if is_while else f"for {i} in tf.range({count}):", lines):
            # A loop that never looks at its carries may be a fold.
            self.scope += names * self.chance(0.75)
            self.counters.append(i)
            self.statements(1, 2)
            if kind:
                item = self.pick()
                text = (
                    f"{items}.append({item})" if kind == "list" else f"{items} = {items}.write({i}, {item})"
                )
                self.lines.append(text)
            self.lines.append(f"{', '.join(names)} = {', '.join([self.next_carry(c) for c in names])}")
            self.lines += [f"{i} += 1"] * is_while
            if kind in ("", "list") and self.chance(0.2):
                self.lines += [f"if {self.condition()}:", "    break"]
            self.counters.pop()
        if kind:
            lines = self.around_list(lines, kind, items, item, count)
        self.emit("\n".join(lines))
        for name in names:
            self.limit(self.shape(name))
            self.add(name)
        if kind:
            self.add(f"{items}_out")

    def loops(self):
        """Add loops that do not depend on each other, and so may run at the same time."""
        scope, made = self.scope, []
        for _ in range(self.random.randint(2, 3)):
            self.scope = list(scope)
            self.loop()
            made += self.scope[len(scope) :]
        self.scope = scope + made

    def mapped(self):
        """Add a map or a fold, whose rows have their own indices, conditions and trip counts."""
        outer = self.counters, self.meets, self.sizes
        # Small values of known size run in lanes.
        if self.chance(0.6):
            self.sizes = [
                self.random.choice([n for n in _LANE_SIZES if n not in self.unknown]) for _ in "abc"
            ]
        counts = [n for n in _ROW_COUNTS if n not in self.unknown]
        # Eager mode runs every row, so those with long tensors are few.
        count = self.random.choice(counts) if max(self.sizes) <= max(_SIZES) else counts[0]
        try:
            rows = self.like((count, *self.some_shape(self.random.choice([0, 1, 1, 2]))), self.usual_dtype)
            numbers = self.input((count,), "int32", 0, 3)
            function, y = self.row_function(rows, numbers)
        finally:
            self.counters, self.meets, self.sizes = outer
        self.limit((count, *self.shape(y)))
        if self.dtype(y) in ("bool", "float16") or self.chance(0.7):
            self.define(f"tf.map_fn({function}, ({rows}, {numbers}), tf.{self.dtype(y)})")
            return
        total, i, start = self.name("c"), self.name("i"), self.like(self.shape(y), self.dtype(y))
        head = f"{total} = {start}\nfor {i} in tf.range({self.input((), 'int32', 0, count + 1)}):"
        self.emit(f"{head}\n    {total} += {function}(({rows}[{i}], {numbers}[{i}]))")
        self.define(f"{total} + 0")

    def row_function(self, rows, numbers):
        """Define a function of a row and a number. Return its name, and that of its result."""
        function, row, number, lines = self.name("f"), self.name("x"), self.name("i"), []
        self.run(f"{row}, {number} = {rows}[0], {numbers}[0]")
        self.counters, self.meets = [number], False
        with self.block(f"def {function}(pair):", lines):
            self.lines.append(f"{row}, {number} = pair")
            self.scope = [*(x for x in self.scope if self.chance(0.2)), row]
            for _ in range(self.random.randint(1, 2)):
                self.random.choice([self.statement, self.branch, self.loop])()
            self.lines.append(f"return {(y := self.pick(fresh=0))}")
        self.emit("\n".join(lines))
        return function, y

    def next_carry(self, c):
        dtype, y = self.dtype(c), self.successor(c)
        if self.shape(c) and self.chance(0.2):
            return self.random.choice([f"tf.concat([{c}, {y}[:2]], 0)", f"{c}[1:]"])
        if dtype == "bool" or y == c or self.chance(0.3):
            return y if y[0] in "xc" else self.tamed(y, dtype)
        return f"{c} + {y}" if y[0] == "x" else self.tamed(f"{c} + {y}", dtype)

    def around_list(self, lines, kind, items, item, count):
        """Start a list with an element like `item` before the loop, and read it afterwards."""
        first = self.like(self.shape(item), self.dtype(item))
        reads = ["tf.stack({0})", "{0}[-1]", "tf.concat({0}, 0)"][: 2 + bool(self.shape(item))]
        start = f"[{first}]"
        if kind != "list":
            size = "0, dynamic_size=True" if kind == "growing" else f"{count} + 1"
            start = (
                f"tf.TensorArray(tf.{self.dtype(item)}, {size}, clear_after_read=False, infer_shape=False)"
            )
            start += f".write({count}, {first})"
            reads = ["{0}.stack()", "{0}.read(0)", "{0}.concat()", "{0}.gather([0, 0])"]
        return [f"{items} = {start}", *lines, f"{items}_out = {self.random.choice(reads).format(items)}"]

    def gradient(self):
        def is_real(x):
            return self.dtype(x) in ("float32", "float64")

        tape, sources = self.name("tape"), [self.pick(is_real) for _ in range(self.random.randint(1, 2))]
        lines, watched = [], [self.name("w") for _ in sources]
        self.run(start := "\n".join(f"{w} = {x} + 0" for w, x in zip(watched, sources)))
        with self.block(f"with tf.GradientTape() as {tape}:", lines):
            self.lines.append(f"{tape}.watch([{', '.join(watched)}])")
            self.scope, self.depth = list(watched), self.depth - 0.5
            self.statements(1, 3)
            y = self.pick(is_real, fresh=0)
            self.lines.append(f"{tape}_y = {y} * {self.like(self.shape(y), self.dtype(y))}")
            self.depth += 0.5
        found = f"{tape}.gradient({tape}_y, [{', '.join(watched)}], unconnected_gradients='zero')"
        self.emit("\n".join([start, *lines, f"{tape}_g = {found}"]))
        for i in range(len(sources)):
            text = f"tf.convert_to_tensor({tape}_g[{i}])"
            # These share a gradient among ties, which gives fractions.
            if not any("reduce_m" in line or "segment_m" in line for line in lines):
                self.define(text)
            elif not self.depth:
                self.emit(f"{(name := self.name('r'))} = {text}")
                self.rounded.append(name)

    # The whole.

    def program(self):
        self.statements(1, 5)
        text = "\n".join(self.lines)
        words = text.translate({ord(c): " " for c in "()[],.:-~"}).split()
        results = [x for x in self.unused if words.count(x) == 1 or x[0] in "bci" or self.chance(0.15)]
        inputs = {x: spec for x, spec in self.inputs.items() if x in words}
        text += f"\nreturn [{', '.join(results)}], [{', '.join(self.rounded)}]"
        # Now and then one size is known in some parameters and not in others.
        known = {x for x in inputs if self.chance(0.3)} if self.chance(0.25) else set()
        signature = [
            tf.TensorSpec([None if n in self.unknown and x not in known else n for n in shape], dtype)
            for x, (shape, dtype, *_) in inputs.items()
        ]
        calls = [[np.asarray(self.values[x].numpy()) for x in inputs]]
        fixed = {n for x in known for n in inputs[x][0]}
        calls += [self.other_call(inputs.values(), fixed) for _ in range(2 if self.unknown else 1)]
        # NaN has no integer, and a zero gradient that one mode leaves out would turn into NaN in another.
        if self.chance(0.4) and not any(word in text for word in ("% 16", "% 61", "tape", "complex")):
            for array in calls[-1]:
                if array.dtype.kind == "f":
                    special = self.rng.choice([np.nan, np.inf, -np.inf], array.shape)
                    np.copyto(array, special, where=self.rng.random(array.shape) < 2 / (array.size + 4))
        source = f"def main({', '.join(inputs)}):\n{textwrap.indent(text, '    ')}\n"
        return Program(source, signature, {v: x for v, x in self.variables.items() if v in words}, calls)

    def other_call(self, inputs, fixed):
        """Return arguments with other values and other sizes. Now and then one size alone is 1."""
        free = sorted(self.unknown - fixed)
        sizes = {n: self.random.choice([n, 0, 1, n + 1, n // 2, abs(n - 1)]) for n in free}
        return [
            self.data(
                [1 if n in sizes and self.chance(0.06) else sizes.get(n, n) for n in shape],
                dtype,
                low,
                sizes.get(high, high) if low == 0 and shape else high,
            )
            for shape, dtype, low, high in inputs
        ]
