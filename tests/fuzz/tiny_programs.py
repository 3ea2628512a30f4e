"""Random expressions over a few elements, with small constants whose elements differ, in every dtype.

Such work is done in the driver, in loops of one pass and in masked vectors, with the constants written into
the code. The values are small integers, so only a last step may round.
"""

import math
import random
import warnings
from typing import NamedTuple

import numpy as np

import tailrace as tf

_FLOATS = ["float32"] * 4 + ["float64", "float64", "float16", "bfloat16"]
_INTEGERS = ["int32", "int32", "int64", "int64", "int8", "uint8", "int16", "uint16", "uint32", "uint64"]
_DTYPES = [*_FLOATS, *_INTEGERS, "bool", "bool", "complex64", "complex128"]
_SIZES = (1, 2, 2, 2, 3, 3, 4, 4, 4, 5, 7, 8, 8, 9, 16, 17)
_MOST_ELEMENTS = 80
_ROUNDED = """
    tf.exp({x}) / (tf.abs({c}) + 1) ; tf.tanh({x}) * {c} + {d} ; tf.sigmoid({x} * {c}) - {d}
    tf.math.log(tf.abs({x}) + 1) * {c} ; (tf.abs({c}) + 1) ** tf.sin({x}) ; tf.math.erf({x} - {c}) + {d}
    tf.where({c} > 0, tf.cos({x}), {d}) ; tf.math.atan2({x} + 0.5, {c}) ; tf.nn.softplus({x}) * {c}
    tf.math.lgamma(tf.abs({x}) + 1) + {c} ; tf.sqrt(tf.abs({x} * {c})) ; tf.nn.softmax(({x} + {c})[None])
    tf.reduce_sum(tf.tanh({x}) * {c}) ; tf.math.reduce_logsumexp({x} + {c}) ; tf.tanh({c}) * {x}
"""


class Program(NamedTuple):
    results: list
    inputs: dict
    signature: list


class _Writer:
    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        self.inputs, self.signature = {}, []
        self.unknown = self.random.choice([0, 0, 0.3, 1])

    def one_of(self, text):
        return self.random.choice(text.strip().replace("\n", " ; ").split(" ; ")).strip()

    def shape(self, rank):
        while math.prod(shape := tuple(self.random.choices(_SIZES, k=rank))) > _MOST_ELEMENTS:
            pass
        return shape

    def array(self, shape, dtype):
        values = self.rng.integers(0 if dtype[0] == "u" else -3, 4, shape)
        if dtype.startswith("complex"):
            return values + 1j * self.rng.integers(-2, 3, shape)
        return values > 0 if dtype == "bool" else values

    def constant(self, shape, dtype):
        return f"tf.constant({np.asarray(self.array(shape, dtype)).tolist()}, tf.{dtype})"

    def argument(self, shape, dtype):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = np.asarray(self.array(shape, dtype), tf.as_dtype(dtype).as_numpy_dtype)
        sizes = [None if self.random.random() < self.unknown else n for n in shape]
        self.signature.append(tf.TensorSpec(sizes, dtype))
        return name

    def partner(self, shape, dtype, depth):
        """Return what broadcasts to this shape, which is mostly a constant."""
        own = tuple(1 if self.random.random() < 0.15 else n for n in shape[self.random.choice([0, 0, 1]) :])
        return self.constant(own, dtype) if self.random.random() < 0.6 else self.value(own, dtype, depth - 1)

    def value(self, shape, dtype, depth):
        if depth <= 0 or math.prod(shape) > 4 * _MOST_ELEMENTS:
            return (self.constant if self.random.random() < 0.2 else self.argument)(shape, dtype)
        ways = (
            [self.elementwise] * 3 + [self.cast, self.select, self.reduced] + [self.moved] * 3 * bool(shape)
        )
        return f"({self.random.choice(ways)(shape, dtype, depth - 1)})"

    def elementwise(self, shape, dtype, depth):
        if dtype == "bool" and self.random.random() < 0.7:
            dtype = self.random.choice(_FLOATS + _INTEGERS)
            forms = "{x} < {y} ; {y} <= {x} ; {x} == {y} ; {x} != {y}"
        elif dtype == "bool":
            forms = "{x} & {y} ; {y} | ~{x} ; {x} != {y}"
        else:
            forms = "{x} + {y} ; {y} - {x} ; {x} * {y}"
            if dtype in _FLOATS + _INTEGERS:
                forms += " ; tf.maximum({x}, {y}) ; tf.minimum({y}, {x}) ; {x} % ({y} % 4 + 1)"
            if dtype in _INTEGERS:
                forms += " ; {x} // ({y} % 4 + 1) ; {x} ^ {y} ; tf.bitwise.right_shift({x}, {y} & 3)"
        return self.one_of(forms).format(
            x=self.value(shape, dtype, depth), y=self.partner(shape, dtype, depth)
        )

    def cast(self, shape, dtype, depth):
        source = self.random.choice([*_FLOATS, *_INTEGERS, "bool", "bool"])
        return f"tf.cast({self.value(shape, source, depth)}{' % 4' * (source != 'bool')}, tf.{dtype})"

    def select(self, shape, dtype, depth):
        sides = [self.value(shape, dtype, depth), self.partner(shape, dtype, depth)]
        self.random.shuffle(sides)
        return f"tf.where({self.partner(shape, 'bool', depth + 1)}, {', '.join(sides)})"

    def reduced(self, shape, dtype, depth):
        axis, (n,) = self.random.randint(0, len(shape)), self.shape(1)
        is_half = dtype in ("float16", "bfloat16")
        if len(shape) == 2 and dtype != "bool" and not is_half and self.random.random() < 0.3:
            return f"{self.value((shape[0], n), dtype, depth)} @ {self.constant((n, shape[1]), dtype)}"
        x = self.value((*shape[:axis], n, *shape[axis:]), dtype, depth)
        names = "any ; all" if dtype == "bool" else "sum" if dtype[0] == "c" else "max ; min"
        return f"tf.reduce_{self.one_of(names + ' ; sum' * (dtype != 'bool' and not is_half))}({x}, {axis})"

    def moved(self, shape, dtype, depth):
        axis = self.random.randrange(len(shape))
        n, (m,), before = shape[axis], self.shape(1), ":, " * axis

        def sized(length, make=lambda shape, dtype: self.value(shape, dtype, depth)):
            return make((*shape[:axis], length, *shape[axis + 1 :]), dtype)

        cut, places = self.random.randint(0, n - 1), self.rng.integers(0, m, n).tolist()
        amounts = [[0, 0]] * axis + [[cut // 2, cut - cut // 2]] + [[0, 0]] * (len(shape) - axis - 1)
        ways = [
            lambda: f"tf.transpose({self.value(shape[::-1], dtype, depth)})",
            lambda: f"tf.reshape({self.value(shape[::-1], dtype, depth)}, {shape})",
            lambda: f"{sized(n)}[{before}::-1]",
            lambda: f"{sized(n + m)}[{before}{m}:]",
            lambda: f"{sized(2 * n)}[{before}1::2]",
            lambda: f"tf.roll({sized(n)}, {m}, {axis})",
            lambda: f"tf.gather({sized(m)}, {places}, axis={axis})",
            lambda: (
                f"tf.gather({sized(m, self.constant)}, {self.value((n,), 'int32', depth)} % {m}, axis={axis})"
            ),
            lambda: f"tf.pad({sized(n - cut)}, {amounts})",
            lambda: f"tf.broadcast_to({self.partner(shape, dtype, depth + 1)}, {shape})",
            lambda: f"tf.stack([{', '.join(self.value(shape[1:], dtype, 0) for _ in range(shape[0]))}])",
            lambda: f"tf.tensor_scatter_nd_update({sized(n, self.constant)}, [[0]], {sized(n)}[-1:])",
        ]
        if cut:
            ways += [lambda: f"tf.concat([{sized(cut, self.constant)}, {sized(n - cut)}], {axis})"] * 2
        if dtype in ("float32", "float64", *_INTEGERS):
            ways.append(lambda: f"tf.cumsum({sized(n)}, {axis})")
        if dtype in ("float32", "int32", "int64"):
            ways.append(lambda: f"{sized(n)} + tf.range({shape[-1]}, dtype=tf.{dtype})")
            ways.append(lambda: f"tf.sort({sized(n)}, {axis})")
        return self.random.choice(ways)()

    def flags(self):
        """Compare wide operands that are read across their rows, which takes many registers."""
        rows, width = self.random.choice(_SIZES), self.random.choice([2, 3, 4, 4, 4, 8])
        terms = []
        for _ in range(self.random.randint(2, 4)):
            dtype = self.random.choice(["int64", "int64", "float64", "int32", "float32"])
            x = self.argument((width, rows), dtype)
            self.signature[-1] = tf.TensorSpec([width, None], dtype)
            forms = "tf.transpose({x}) != 2 ; tf.transpose({x}) < {c} ; {c} < {x}[0][:, None]"
            forms += " ; tf.range({width}, dtype={x}.dtype) < {x}[-1][:, None]"
            terms.append(self.one_of(forms).format(x=x, c=self.constant((width,), dtype), width=width))
        joined = f" {self.one_of('& ; | ; ^')} ".join(f"({term})" for term in terms)
        return f"tf.cast({joined}, tf.{self.one_of('bool ; bool ; int8 ; int16 ; float16')})"

    def result(self):
        if self.random.random() < 0.15:
            return self.flags()
        shape, dtype = self.shape(self.random.choice([1, 1, 1, 2, 2, 3])), self.random.choice(_DTYPES)
        x = self.value(shape, dtype, self.random.choice([0, 1, 2, 2, 3]))
        if dtype in _FLOATS and self.random.random() < 0.6:
            c, d = self.constant(shape[self.random.choice([0, -1]) :], dtype), self.constant(shape, dtype)
            return self.one_of(_ROUNDED).format(x=f"({x} % 4)", c=c, d=d)
        if dtype in _INTEGERS and self.random.random() < 0.3:
            step = (
                f"lambda i, x: (i + 1, x * {self.constant(shape, dtype)} + {self.partner(shape, dtype, 1)})"
            )
            return f"tf.while_loop(lambda i, x: i < 3, {step}, (0, tf.ensure_shape({x}, {shape})))[1]"
        return x


def show(seed):
    writer = _Writer(seed)
    return Program([writer.result() for _ in range(4)], writer.inputs, writer.signature)


def check(seed):
    program = show(seed)
    run = eval(f"lambda {', '.join(program.inputs)}: [{', '.join(program.results)}]", {"tf": tf})
    operands = list(map(tf.constant, program.inputs.values()))
    with warnings.catch_warnings():
        warnings.simplefilter("error", tf.FallbackWarning)
        compiled = tf.function(run, program.signature, autograph=False)(*operands)
    for text, found, wanted in zip(program.results, compiled, run(*operands), strict=True):
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), text
        if wanted.dtype.is_floating:
            error = {2: 0.06, 4: 1e-5, 8: 1e-12}[wanted.dtype.size]
            pair = (x.numpy().astype(float) for x in (found, wanted))
            np.testing.assert_allclose(*pair, error, error, err_msg=text)
        else:
            np.testing.assert_array_equal(found.numpy(), wanted.numpy(), text)
