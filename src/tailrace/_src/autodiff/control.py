"""Gradients of branches and of deferred operations. Importing this gives loops theirs too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tailrace._src.autodiff import scatters
from tailrace._src.autodiff.backprop import Origin, Sums, or_zeros, pull_back, recording
from tailrace._src.autodiff.dependence import cond_dependence, dependence, reached_from
from tailrace._src.autodiff.loops import while_backward
from tailrace._src.autodiff.origins import asked_outputs, possible_aliases
from tailrace._src.autodiff.residuals import Backward, Forward, ahead_of, distinct, owner_of, replace_node
from tailrace._src.core.context import context
from tailrace._src.core.graph import Closure, Graph
from tailrace._src.core.primitive import Effect
from tailrace._src.core.records import Record
from tailrace._src.core.tensor import SymbolicTensor, Tensor
from tailrace._src.core.types import ListType, TensorType
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array import lists
from tailrace._src.primitives.array.gather import SCATTER, gather, scatter_backward
from tailrace._src.primitives.control import early_reads
from tailrace._src.primitives.control.control_flow import COND, WHILE, share_captures
from tailrace._src.primitives.control.presence import Join, gate, presence
from tailrace._src.primitives.control.unknown_rank import DEFERRED, op, suggest_ranks
from tailrace._src.primitives.math.elementwise import identity

# The branch that does not compute a residual returns zeros in its place, up to this many.
_MOST_UNBOXED = 16


def _is_small(x: Tensor) -> bool:
    count = x.shape.num_elements()
    return isinstance(x._type, TensorType) and count is not None and count <= _MOST_UNBOXED


def _cond_backward(
    record: Record, gs: Sequence[Tensor | None], wanted: Sequence[bool], sums: Sums
) -> tuple[()]:
    condition, *captured = record.operands
    owner = owner_of(record)
    useful = reached_from(cond_dependence(**record.attrs), gs)
    active = distinct(captured, [i for i in range(len(captured)) if useful >> (i + 1) & 1 and wanted[i + 1]])
    asked = asked_outputs(record, gs, sums)
    if not active and not asked:
        return ()
    branches = record.attrs["on_true"], record.attrs["on_false"]
    forwards = [Forward(owner, graph, 0, captured, active, asked) for graph in branches]
    aliases = [(i, x) for i in asked for x in possible_aliases(record, i)]
    likes = [*(captured[i] for i in active), *(record.outputs[i] for i in asked)]
    totals = [sums.pop(captured[i]) for i in active]
    kept: list[tuple[SymbolicTensor, SymbolicTensor]] = []

    def keep(x: SymbolicTensor) -> Tensor:
        # The other branch must return something too, and an empty list costs it nothing.
        boxed = not _is_small(x)
        kept.append((x, SymbolicTensor(ListType(x._type) if boxed else x._type, owner)))
        return lists.get(kept[-1][1], 0) if boxed else kept[-1][1]

    builders = [Backward(forward, keep) for forward in forwards]
    results, alias_flags = [], []
    for forward, builder in zip(forwards, builders):
        with builder:
            inner = Sums([*zip(forward.sources, totals), *zip(forward.results, gs)])
            origins = forward.backprop(inner)
            results.append([*map(inner.get, forward.sources), *(origins[i].own for i in asked)])
            alias_flags.append([origins[i].is_alias_of(x) for i, x in aliases])
    join = Join(builders, results, lambda i: lists.zeros_like(likes[i]), alias_flags)

    def residual(x: SymbolicTensor) -> Tensor:
        if _is_small(x):
            return x if x._owner is context.builder else ix.zeros(x.shape.as_list(), x.dtype)
        box = lists.new(x._type)
        return lists.put(box, 0, x, fresh=True) if x._owner is context.builder else box

    closures = []
    for forward in forwards:
        with forward.builder as extended:
            closures.append(extended.finish([*forward.results, *(residual(x) for x, _ in kept)]))
    (on_true, on_false), now_captured = share_captures(closures)
    attrs = {"on_true": on_true, "on_false": on_false}
    replace_node(record, lambda: [condition, *now_captured], attrs, [output for _, output in kept])
    found, flags = join.bind(condition)
    sums.add_all((captured[i], g) for i, g in zip(active, found))
    for i, own in zip(asked, found[len(active) :]):
        mine = [(x, flag) for (j, x), flag in zip(aliases, flags) if j == i]
        sums.origins[id(record.outputs[i])] = Origin(own, mine)
    return ()


def read_ahead(record: Record) -> None:
    """Have a loop that no tape saw, or a branch with one, read its variables as it would under a tape."""
    node = record.node
    if node is None or node.primitive not in (WHILE, COND) or not early_reads.is_loop(node):
        return
    if Effect.READ not in node.effect:
        return
    count, role = (len(node.outputs), "loop") if node.primitive is WHILE else (1, "branch")
    attrs = dict(node.attrs)
    names = [name for name, value in attrs.items() if type(value) is Graph]

    def operands() -> list[Tensor]:
        closures = [Closure(attrs[name], list(node.operands[count:])) for name in names]
        closures = early_reads.for_gradient(closures, role)
        if role == "branch":
            graphs, captured = share_captures(closures)
        else:
            graphs, captured = [closures[0].graph], closures[0].captured
        attrs.update(zip(names, graphs))
        return [*node.operands[:count], *captured]

    replace_node(record, operands, attrs, ())


def _scatter_backward(record: Record, gs: Sequence[Tensor], wanted: Sequence[bool], sums: Sums) -> list[Any]:
    builder, present = context.builder, presence(gs[0])
    if not (isinstance(builder, Backward) and builder.forward.is_repeated and scatters.is_sparse(record)):
        is_linear = record.attrs["combine"] in ("set", "add")
        return [gate(g, present, zeroed=is_linear) for g in scatter_backward(record, gs, wanted, sums)]
    x, _, *indices = record.operands
    old = ahead_of(record, lambda: gather(x, indices, record.attrs["axis"]))
    return scatters.sparse_gradients(record, gs[0], old)


def _deferred_backward(
    record: Record, gs: Sequence[Tensor | None], wanted: Sequence[bool], _: Sums
) -> list[Any]:
    call, operands = record.attrs["call"], record.operands[: record.attrs["count"]]
    useful = reached_from(dependence(record.attrs["probe"]), gs)
    active = [i for i in range(len(operands)) if wanted[i] and useful >> i & 1]

    @op(result=[operands[i]._type.shape for i in active])
    def gradient(operands: Sequence[Tensor], gs: Sequence[Tensor | None]) -> list[Tensor]:
        # Fresh tensors, because one tensor may be several operands.
        own = [identity(x) if i in active and x.dtype.kind != "o" else x for i, x in enumerate(operands)]
        sources = [own[i] for i in active]
        with recording(sources) as tape:
            results = call(*own)
        inner = pull_back(tape.records, results, gs, sources)
        return [or_zeros(inner.get(x), x) for x in sources]

    # These ranks are known to trace, and with many operands few others do.
    probe = record.attrs["probe"]
    suggest_ranks([*operands, *gs], [*probe.parameters[: len(operands)], *probe.results])
    found = dict(zip(active, gradient(list(operands), list(gs))))
    return [found.get(i) for i in range(len(operands))]


WHILE.backward, COND.backward, DEFERRED.backward = while_backward, _cond_backward, _deferred_backward
SCATTER.backward = _scatter_backward
WHILE.takes_absent = COND.takes_absent = SCATTER.takes_absent = True
