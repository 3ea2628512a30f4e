"""Finds the products whose right operand is a weight, or follows from one alone.

A weight is an argument, a constant or a variable that the graph does not write. Its panels can be kept from
call to call (`runtime/panels.py`), and then the steps that lead from it to the operand need not run.
"""

from __future__ import annotations

import collections

from tailrace._src.native.ir.expr import Expr, Poly
from tailrace._src.native.ir.plan import Block, Buffer, Gemm, Kernel, Nest, Read, Step, Weight, leaves
from tailrace._src.native.ir.routines import Routine

# Packing a smaller weight takes no longer than looking for its panels.
_LEAST_BYTES = 1 << 12
# Bounds the steps that lead to one operand.
_MOST_STEPS = 8


def find_weights(whole: Block) -> None:
    """Give such products their `weight`, which takes those steps out of their block."""
    steps = list(whole.walk())
    if not any(isinstance(step, Gemm) for step in steps):
        return
    blocks = [whole, *(block for step in steps for block in step.blocks())]
    users: dict[Buffer, list[Step | Block]] = collections.defaultdict(list)
    for step in steps:
        for buffer in {*step.reads(), *step.writes()}:
            users[buffer].append(step)
    for block in blocks:
        for y in block.results:
            users[y.buffer].append(block)
    snapshots = {step.target for step in steps if isinstance(step, Read) and not step.cell.is_mutable}
    count = 0
    for block in blocks:
        places, moved = {step: i for i, step in enumerate(block.steps)}, set[Step]()
        for product in reversed(block.steps):
            if not isinstance(product, Gemm) or product in moved:
                continue
            if found := _origin(product, users, snapshots, places):
                product.weight = Weight(*found, count)
                moved.update(product.weight.steps)
                count += 1
        block.steps = [step for step in block.steps if step not in moved]


def _origin(
    product: Gemm, users: dict[Buffer, list[Step | Block]], snapshots: set[Buffer], places: dict[Step, int]
) -> tuple[Buffer, list[Step]] | None:
    """Return the one weight that `b` follows from, and the steps on the way, which serve nothing else."""
    sources, steps, wanted = set[Buffer](), list[Step](), [product.b]
    while wanted:
        buffer = wanted.pop()
        if buffer in snapshots or buffer.kind in ("argument", "constant"):
            sources.add(buffer)
            continue
        makers = [step for step in users[buffer] if isinstance(step, Step) and buffer in step.writes()]
        if len(makers) != 1 or makers[0] not in places or not _is_fixed(makers[0]):
            return None
        if makers[0] not in steps:
            steps.append(makers[0])
            wanted += makers[0].reads()
        if len(steps) > _MOST_STEPS:
            return None
    others = {product.a, *(product.epilogue.reads() if product.epilogue else ())}
    for buffer in (buffer for step in steps for buffer in step.writes()):
        if buffer in others or any(user is not product and user not in steps for user in users[buffer]):
            return None
    varying = [buffer for buffer in sources if buffer.kind != "constant"]
    large = [x for x in varying or sources if type(x.bytes) is int and x.bytes >= _LEAST_BYTES]
    if len(varying) > 1 or not large:
        return None
    return min(large, key=lambda buffer: buffer.serial), sorted(steps, key=places.__getitem__)


def _is_fixed(step: Step) -> bool:
    """Whether a step's results follow from the buffers that it reads, with no symbol."""
    if isinstance(step, Kernel):
        return all(map(_is_fixed, step.nests))
    if isinstance(step, Gemm):
        has_sizes = any(isinstance(x, (Expr, Poly)) for x in leaves(vars(step).values()))
        return not has_sizes and (step.epilogue is None or _is_fixed(step.epilogue))
    if isinstance(step, Routine):
        words = [x for x in step.arguments if isinstance(x, Expr)]
        return type(step) is Routine and type(step.units) is int and all(x.op == "constant" for x in words)
    if not isinstance(step, Nest) or step.updates or any(type(n) is not int for n in step.extents):
        return False
    return not any(type(x) is Expr and x.op == "symbol" for x in step.nodes)
