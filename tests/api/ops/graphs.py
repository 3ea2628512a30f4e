"""Comparing a row's graph with eager mode. `tools/gpu_check.py` uses this where there is no pytest."""

from api.ops import checks
from api.ops.samples import Sizes

import tailrace as tf


class Variant:
    """A row's inputs in one dtype, and what eager mode makes of them."""

    def __init__(self, row, sizes, dtype, order, rng):
        self.arrays = sizes.arrays(dtype, rng)
        inputs = checks.tensors(tf, self.arrays)
        self.order = min(order, row.gradients) if checks.varied(row, inputs) else 0
        offsets = checks.offsets_for(tf, row, inputs, rng)[: self.order] if self.order else []
        self.arguments = [inputs, [checks.tensors(tf, group) for group in offsets]]
        self.expected = checks.derivatives(tf, row, *self.arguments, self.order)
        self.label = f"{dtype}, {sizes}"

    def signature(self, row, sizes, known):
        def spec(x, partial):
            return tf.TensorSpec({"shape": x.shape, "rank": partial, "nothing": None}[known], x.dtype)

        inputs, offsets = self.arguments
        return [
            [spec(x, sizes.partial_shape(described)) for x, described in zip(inputs, row.inputs)],
            [[spec(x, [None] * x.shape.rank) for x in group] for group in offsets],
        ]


def compare_in_one_graph(row, known, orders, kinds, rng):
    """Trace the row once with every dtype in `orders`, and run that graph on each kind of sizes."""
    first = graph = None
    for kind in kinds:
        sizes = Sizes(row, rng, kind, like=first)
        variants = [Variant(row, sizes, dtype, order, rng) for dtype, order in orders.items()]
        if graph is None:
            first, graph = sizes, trace(row, variants, [v.signature(row, sizes, known) for v in variants])
        results = graph([variant.arguments for variant in variants])
        for variant, actual in zip(variants, results, strict=True):
            where = f"{variant.label}, traced knowing {known}"
            checks.assert_same_derivatives(row, variant.arrays, actual, variant.expected, where)
        for claimed, y in zip(tf.nest.flatten(graph.structured_outputs), tf.nest.flatten(results)):
            assert claimed.shape.is_compatible_with(y.shape), f"{sizes}, traced knowing {known}"


def trace(row, variants, signature):
    def run(arguments):
        return [checks.derivatives(tf, row, *each, v.order) for v, each in zip(variants, arguments)]

    return tf.function(run, autograph=False).get_concrete_function(signature)
