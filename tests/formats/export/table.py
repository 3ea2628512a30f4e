"""Exports rows of the op table, and compares what the export computes with eager mode."""

import numpy as np
from api.ops import checks
from api.ops.samples import Sizes, generator

import tailrace as tf


class Case:
    """One row in one dtype, with its gradients up to some order, as a function of flat tensors.

    `known` is "shape" or "rank". `runs` holds inputs and eager results for each kind of sizes.
    """

    def __init__(self, row, dtype, known, kinds, order):
        rng, self.row, self.runs, first = generator(row, f"export {dtype} {known}"), row, [], None
        for kind in kinds[:1] if known == "shape" else kinds:
            sizes = Sizes(row, rng, kind, like=first)
            first, arrays = first or sizes, sizes.arrays(dtype, rng)
            inputs = checks.tensors(tf, arrays)
            self.order = min(order, row.gradients) if checks.varied(row, inputs) else 0
            offsets = checks.offsets_for(tf, row, inputs, rng)[: self.order] if self.order else []
            self.structure = [inputs, offsets]
            flat = [np.asarray(x) for x in (*arrays, *(x for group in offsets for x in group))]
            self.runs.append(
                (flat, checks.to_numpy(self.compute(*checks.tensors(tf, flat))), f"{dtype}, {sizes}")
            )
        shapes = [*map(sizes.partial_shape, row.inputs), *([None] * x.ndim for x in flat[len(arrays) :])]
        self.specs = [
            tf.TensorSpec(x.shape if known == "shape" else shape, x.dtype)
            for x, shape in zip(checks.tensors(tf, flat), shapes)
        ]

    def compute(self, *flat):
        inputs, offsets = tf.nest.pack_sequence_as(self.structure, list(flat))
        return tf.nest.flatten(checks.derivatives(tf, self.row, inputs, offsets, self.order))

    def concrete(self):
        return tf.function(lambda xs: self.compute(*xs), autograph=False).get_concrete_function(self.specs)

    def check(self, run):
        """Compare with `run(arrays)`, which returns arrays."""
        for arrays, expected, where in self.runs:
            error = self.row.tolerance * checks.allowed_error([*arrays, *expected]) * 5**self.order
            checks.assert_same(run(arrays), expected, error, f"{self.row.id}, {where}")
