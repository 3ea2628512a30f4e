"""The expressions of random programs. Each method returns source text, over values that it picks."""

import itertools
import math

import numpy as np

# Each method, and how often it is chosen.
EXACT = {}
COMPLEX = "complex64", "complex128"
ROUNDED = [
    "tf.nn.softmax({x}, {axis})",
    "tf.nn.log_softmax({x}, {axis})",
    "tf.reduce_sum(tf.exp(tf.tanh({x})), {axis})",
    "tf.reduce_mean(tf.abs({x}), {axis})",
    "{x} / (1 + tf.reduce_sum(tf.abs({x}), {axis}, keepdims=True))",
    "({x} - tf.reduce_max({x}, {axis}, keepdims=True)) * tf.math.rsqrt(tf.reduce_sum({x} * {x}) + 1)",
    "tf.sigmoid({x}) + tf.sqrt(tf.abs({x})) * tf.math.log1p({x} * {x})",
    "tf.sin({x}) * tf.nn.softplus({x})",
    "tf.math.igamma(tf.abs({x}) + 1, 2.5) + tf.math.polygamma(1.0 + tf.zeros_like({x}), tf.abs({x}) + 1)",
]
# Which frequencies an infinity turns into NaN depends on the algorithm.
_FINITE = "tf.where(tf.math.is_finite({x}), {x}, 1)"
ROUNDED += [
    f"tf.abs(tf.signal.rfft({_FINITE}))",
    f"tf.signal.irfft2d(tf.signal.fft2d(tf.complex({_FINITE}, 1 - {_FINITE})))",
]


class Rejected(Exception):
    """The choices so far lead to no valid statement."""


def weight(count):
    def register(method):
        EXACT[method] = count
        return method

    return register


class Expressions:
    """The part of the writer that knows the operations."""

    def number(self, x):
        return self.dtype(x) != "bool"

    def ordered(self, x):
        return self.dtype(x) not in ("bool", *COMPLEX)

    def summable(self, x):
        """Half precision cannot hold a long sum exactly."""
        return self.dtype(x) not in ("bool", "float16")

    def ranked(self, fits=lambda x: True, least=1):
        shape = self.some_shape(self.random.randint(least, max(least, 3)))
        x = self.pick(lambda x: len(self.shape(x)) >= least and fits(x), shape)
        return x, self.shape(x), self.random.randrange(len(self.shape(x)))

    def partner(self, x, dtype=None):
        """Return a value that broadcasts with `x`."""

        def fits(y):
            pairs = zip(self.shape(x)[::-1], self.shape(y)[::-1])
            return (y != x or self.chance(0.2)) and all(m == n or 1 in (m, n) for m, n in pairs)

        shape = [1 if self.chance(0.2) else n for n in self.shape(x)]
        y = self.pick(fits, shape[self.random.choice([0, 0, 1, 2]) :], dtype or self.dtype(x), 0.3)
        self.limit(np.broadcast_shapes(self.shape(x), self.shape(y)))
        return y

    def shuffled(self, x):
        """Return `x` in its own shape, with its elements in other places."""
        shape = self.shape(x)
        if not shape:
            return x
        if len(shape) == 2 and shape[0] == shape[1] and self.chance(0.6):
            return self.random.choice([f"tf.transpose({x})", f"(({x} * 0 + 1) @ {x})"])
        return self.random.choice(
            [f"{x}[::-1]", f"tf.roll({x}, 1, -1)", f"{x}[:1]", f"tf.cumsum({x} * 0 + 1)", f"{x}[..., -1:]"]
        )

    def options(self, text, **names):
        return self.random.choice(text.split(" ; ")).format(**names)

    @weight(8)
    def binary(self):
        x = self.pick()
        forms = "{x} + {y} ; {x} - {y} ; {x} * {y} ; {x} * {y} + {x} ; {y} - {x} * 2 ; tf.equal({x}, {y})"
        if self.ordered(x):
            forms += " ; tf.maximum({x}, {y}) ; tf.minimum({x}, {y}) ; {x} < {y} ; {x} % (tf.abs({y}) + 1)"
        if "int" in self.dtype(x):
            forms += " ; {x} // {y} ; {x} // ({y} | 1) ; {x} ^ {y} ; {x} & {y} ; {x} ** ({y} & 3)"
        forms = forms if self.number(x) else "{x} & {y} ; {x} | {y} ; tf.not_equal({x}, {y})"
        return self.options(forms, x=x, y=self.partner(x))

    @weight(3)
    def unary(self):
        x = self.pick()
        forms = "-{x} ; {x} + 1 ; {x} * 1 ; 2 - {x} ; tf.square({x}) ; tf.ones_like({x})"
        if self.ordered(x):
            forms += " ; tf.abs({x}) ; tf.sign({x}) ; tf.nn.relu({x}) ; {x} // 2 ; {x} > 0 ; {x} % 3"
        return self.options(forms if self.number(x) else "~{x}", x=x)

    @weight(1.5)
    def cast(self):
        x = self.pick(lambda x: self.dtype(x) not in COMPLEX)
        dtype = self.random.choice([self.usual_dtype, "float32", "float64", "int32", "int64", "int8", "bool"])
        # A float that is out of range has no defined integer, and a large integer has no exact float.
        return f"tf.cast({x}{' % 16' * self.number(x)}, tf.{dtype})"

    @weight(2)
    def select(self):
        x = self.pick()
        y, z = self.partner(x), self.partner(x, "bool")
        columns = itertools.zip_longest(*(self.shape(w)[::-1] for w in (x, y, z)), fillvalue=1)
        self.limit(list(map(max, columns)))
        return f"tf.where({z}, {x}, {y})"

    @weight(2)
    def transpose(self):
        x, shape, _ = self.ranked(least=2)
        return f"tf.transpose({x}, {self.random.sample(range(len(shape)), len(shape))})"

    @weight(3)
    def reshape(self):
        x, shape, axis = self.ranked()
        forms = "tf.reshape({x}, [-1]) ; tf.expand_dims({x}, {axis}) ; tf.reshape({x}, tf.shape({x})[::-1])"
        forms += " ; tf.reshape({x}, [tf.shape({x})[{axis}], -1]) ; tf.reshape({x}, [-1, {factor}])"
        forms += (
            " ; tf.reshape({x}, [{factor}, -1]) ; tf.broadcast_to({x}, tf.concat([[3], tf.shape({x})], 0))"
        )
        factor = self.random.choice(
            [n for n in (1, 2, 3, 4, 8, 32, shape[-1] or 1) if math.prod(shape) % n == 0]
        )
        return self.options(forms, x=x, axis=axis, factor=factor)

    @weight(4)
    def slice(self):
        x, shape, axis = self.ranked()
        forms = (
            ": ; 1: ; :-1 ; ::-1 ; ::2 ; 1::3 ; ::-2 ; 2::7 ; -1 ; 0 ; :2 ; {i} ; {i}: ; :{i} ; {i}:{i} + 2"
        )
        parts = [
            self.options(forms, i=self.scalar(n)) if k == axis or self.chance(0.3) else ":"
            for k, n in enumerate(shape)
        ]
        return f"{x}[{', '.join(parts)}]"

    @weight(2)
    def pad(self):
        x, shape, _ = self.ranked()
        amounts = [[self.random.choice([0, 0, 1, 2, 17 // len(shape)]) for _ in "ab"] for _ in shape]
        amounts[-1][0] = self.scalar(3) if self.chance(0.2) else amounts[-1][0]
        extra = self.random.choice(["", "", ", constant_values=1" * self.number(x), ", 'SYMMETRIC'"])
        return f"tf.pad({x}, {str(amounts).replace(chr(39), '')}{extra})"

    @weight(3)
    def join(self):
        x, shape, axis = self.ranked()
        forms = "tf.concat([{x}, {y}], {axis}) ; tf.concat([{y}, {x}, {y}], {axis})"
        forms += " ; tf.stack([{x}, {y}], {axis})"
        forms += " ; tf.roll({x}, {i}, {axis}) ; tf.tile({x}, {twice}) ; tf.repeat({x}, 2, {axis})"
        twice = [1 + (k == axis) for k in range(len(shape))]
        return self.options(
            forms, x=x, y=self.like(shape, self.dtype(x)), axis=axis, i=self.scalar(3), twice=twice
        )

    def indices(self, shape, n):
        dtype = self.random.choice(["int32", "int32", "int64"])
        if self.chance(0.3):
            x = self.pick(lambda x: self.ordered(x) and self.shape(x) == tuple(shape), shape)
            return f"(tf.cast({x} % 61, tf.{dtype}) % {max(n, 1)})"
        return self.input(shape, dtype, 0, n + self.chance(0.03))

    @weight(3)
    def gather(self):
        x, shape, axis = self.ranked()
        picked = self.some_shape(self.random.choice([0, 1, 1, 2]))
        self.limit(shape[:axis] + picked + shape[axis + 1 :])
        if len(shape) > 1 and self.chance(0.25):
            return f"tf.gather({x}, {self.indices(shape[:1], shape[1])}, axis=1, batch_dims=1)"
        return f"tf.gather({x}, {self.indices(picked, shape[axis])}, axis={axis})"

    @weight(3)
    def scatter(self):
        x, shape, _ = self.ranked(self.summable)
        count = self.random.choice(self.sizes[:3])
        forms = (
            "tf.tensor_scatter_nd_add({x}, {at}[:, None], {y}) ; tf.math.unsorted_segment_sum({y}, {at}, {n})"
        )
        forms += " ; tf.tensor_scatter_nd_update({x}, [[{i}]], {y}[:1])"
        forms += " ; tf.tensor_scatter_nd_update({x}, {at}[:, None], {y})"
        if self.ordered(x):
            forms += " ; tf.maximum(tf.math.unsorted_segment_max({y}, {at}, {n}), 0)"
            forms += " ; tf.math.bincount({at}) ; tf.math.bincount(tf.stack([{at}, {at}[::-1]]), axis=-1)"
        forms += " ; tf.tensor_scatter_nd_update({x}, [[{i}]], {x}[-1:] + 1)"
        y, at = self.like((count, *shape[1:]), self.dtype(x)), self.indices((count,), shape[0])
        return self.options(forms, x=x, y=y, at=at, n=shape[0], i=self.scalar(shape[0]))

    @weight(6)
    def reduce(self):
        x, shape, axis = self.ranked(lambda x: self.dtype(x) != "float16")
        names = (
            ["sum", "sum", "max", "min"] if self.ordered(x) else ["sum"] if self.number(x) else ["any", "all"]
        )
        names += ["prod"] * ("int" in self.dtype(x))
        axes = self.random.choice([-1, axis, None, [k for k in range(len(shape)) if self.chance(0.5)]])
        keeps = self.chance(0.5)
        text = f"tf.reduce_{self.random.choice(names)}({x}, {axes}, keepdims={keeps})"
        return f"{x} - {text}" if keeps and self.number(x) and self.chance(0.5) else text

    @weight(1.5)
    def running(self):
        x, _, axis = self.ranked(self.summable)
        return f"tf.cumsum({x}, {axis}, exclusive={self.chance(0.3)}, reverse={self.chance(0.3)})"

    @weight(2)
    def sort(self):
        x, shape, axis = self.ranked(self.ordered)
        forms = "tf.sort({x}, {axis}) ; tf.argsort({x}, {axis}, 'DESCENDING', True) ; tf.argmax({x}, {axis})"
        forms += (
            " ; tf.argmin({x}, {axis}) ; tf.math.top_k({x}, {k}).indices ; tf.math.top_k({x}, {k}).values"
        )
        return self.options(forms, x=x, axis=axis, k=min(shape[-1], self.random.choice([1, 3, 16, 17])))

    @weight(1.5)
    def sized_by_data(self):
        x, shape, _ = self.ranked(self.ordered)
        forms = "tf.where({x} > 0) ; {x}[{x} > 1] ; tf.boolean_mask({x}, {mask}) ; tf.range({i} * 11)"
        forms += " ; tf.shape({x}) ; tf.size({x}) * 2 - 3 ; tf.one_hot({i}, tf.shape({x})[0])"
        return self.options(forms, x=x, mask=self.like(shape[:1], "bool"), i=self.scalar(4))

    @weight(4)
    def matmul(self):
        x, shape, _ = self.ranked(self.summable, least=2)
        flip_a, flip_b, n = self.chance(0.3), self.chance(0.3), self.random.choice(self.sizes)
        m, k = shape[-2:][:: -1 if flip_a else 1]
        self.limit((*shape[:-2], m, n))
        if math.prod(shape) * n > 4e6:
            raise Rejected
        batch = shape[:-2] if self.chance(0.6) else ()
        y = self.like(batch + ((n, k) if flip_b else (k, n)), self.dtype(x))
        return f"tf.matmul({x}, {y}, transpose_a={flip_a}, transpose_b={flip_b})"

    @weight(2)
    def window(self):
        rank, choice = self.random.choice([3, 4, 4]), self.random.choice
        shape = [choice([1, 2, 3]), *(choice(self.sizes[:3]) for _ in range(rank - 2)), choice([1, 3, 8, 17])]
        x = self.pick(
            lambda x: len(self.shape(x)) == rank and max(self.shape(x)) < 70,
            shape,
            choice(["float32", "float64"]),
        )
        size, stride, padding = choice([1, 2, 3]), choice([1, 1, 2, 3]), choice(["'SAME'", "'VALID'"])
        if self.chance(0.3):
            return f"tf.nn.max_pool({x}, {size}, {stride}, {padding})"
        kernel = (size, choice([1, 2, 3]))[: rank - 2] + (self.shape(x)[-1], choice([1, 2, 4, 16, 19]))
        self.limit(self.shape(x) + kernel[-1:])
        w = self.like(kernel, self.dtype(x))
        if rank == 4 and kernel[-1] < 4 and self.chance(0.5):
            return f"tf.nn.depthwise_conv2d({x}, {w}, [1, {stride}, {stride}, 1], {padding})"
        dilation = 2 if stride == 1 and self.chance(0.3) else 1
        return f"tf.nn.convolution({x}, {w}, {stride}, {padding}, dilations={dilation})"

    @weight(1.5)
    def sized_by_the_run(self):
        x, shape, axis = self.ranked()
        forms = "{x}[:: {i} + 1] ; {x}[..., :: -1 - {i}] ; tf.repeat({x}, {i}, {axis}) ; {x}[-{i} :]"
        forms += " ; tf.broadcast_to({x}[:1], tf.shape({x})) ; tf.ensure_shape({x}, {shape})"
        forms += " ; tf.fill(tf.shape({x}), {x}[{first}]) ; {x}[: tf.shape({x})[-1] // 2]"
        forms += " ; tf.reshape(tf.range(tf.size({x})), tf.shape({x})) ; {x}[tf.shape({x})[0] - 1 - {i}]"
        forms += " ; tf.reshape(tf.numpy_function(lambda a: a[::-1], [{x}], {x}.dtype), tf.shape({x}))"
        return self.options(forms, x=x, i=self.scalar(3), axis=axis, shape=shape, first=(0,) * len(shape))

    @weight(2)
    def composite(self):
        x, shape, axis = self.ranked(lambda x: self.ordered(x) and self.summable(x), least=2)
        forms = (
            "tf.linalg.band_part({x}, 1, {i}) ; tf.linalg.diag_part({x}) ; tf.split({x}, [1, -1], {axis})[1]"
        )
        forms += " ; tf.einsum('...ij,...ij->...j', {x}, {y}) ; tf.linalg.matvec({x}, {y}[..., 0, :])"
        forms += " ; tf.tensordot({x}[..., :9], {y}[..., :7], [{outer}, {outer}]) ; tf.linalg.trace({x})"
        forms += " ; tf.gather_nd({x}, tf.where({y} > 2)) ; tf.clip_by_value({x}, 1, 3)"
        forms += " ; tf.add_n([{x}, {y}, {x}])"
        forms += " ; tf.signal.frame({x}, 3, 2, axis={axis}) ; tf.signal.overlap_and_add({x}, 2)"
        forms += " ; tf.tensor_scatter_nd_add({x}, tf.where({y} > 2), {x}[{y} > 2])"
        forms += (
            " ; tf.linalg.set_diag({x}, tf.linalg.diag_part({y})) ; {x} + tf.constant({table}, {x}.dtype)"
        )
        table = f"[n % 5 for n in range({shape[-1]})]"
        y, outer = self.like(shape, self.dtype(x)), list(range(len(shape) - 1))
        return self.options(forms, x=x, y=y, i=self.scalar(3), axis=axis, outer=outer, table=table)
