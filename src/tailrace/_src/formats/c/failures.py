"""Turns the sites at which compiled code would ask Python into status codes and `printf` formats."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tailrace._src.core import errors
from tailrace._src.core.primitive import Kind, Primitive
from tailrace._src.core.source import Source
from tailrace._src.core.types import is_open_cell
from tailrace._src.formats.export.model import Complaint, brief, op_name
from tailrace._src.native.ir.routines import LapackRoutine
from tailrace._src.native.pipeline import Emitted
from tailrace._src.native.python import callbacks
from tailrace._src.passes.refusals import Destination, stated_reason
from tailrace._src.primitives.control.effects import ASSIGN, CHECK, READ

_MARK = re.compile("\ue000([0-9]+)\ue001")


class SiteReport(NamedTuple):
    """What a site reports. `words` says which of its words fill the format, in order."""

    code: int
    format: str
    words: tuple[int, ...] = ()


OUT_OF_MEMORY = SiteReport(
    errors.ResourceExhaustedError.error_code, "There is not enough memory for the tensors."
)


class _Word:
    """Stands in a message for a number that only a run knows."""

    def __init__(self, position: int) -> None:
        self._position = position

    def __repr__(self) -> str:
        return f"\ue000{self._position}\ue001"


def _complaint(site: callbacks.GuardSite) -> Complaint:
    words = map(_Word, range(len(site.facts)))
    facts: list[Any] = [next(words) if fact is None else fact for fact in site.facts]
    if isinstance(site.explain, callbacks.ShapeFailure):
        shapes, sizes = site.explain.unpack(facts)
        given = ", ".join([*map(str, shapes), *(f"{name}={value}" for name, value in sizes.items())])
        return Complaint.of(errors.invalid(f"{op_name(site.explain.node)}: incompatible shapes: {given}"))
    try:
        return Complaint.of(site.explain(*facts))
    except TypeError:
        # The message computes with the numbers.
        code, message = Complaint.of(site.explain(*[0] * len(facts)))
        return Complaint(code, re.sub(r"\b0\b", "?", message))


def report_of(site: callbacks.Site) -> SiteReport:
    """Word a guard or a check."""
    assert isinstance(site, (callbacks.GuardSite, callbacks.PythonSite))
    if isinstance(site, callbacks.GuardSite):
        code, message = _complaint(site)
        words = tuple(map(int, _MARK.findall(message)))
    else:
        (code, message), words = site.node.attrs["error"], ()
    text = (message + brief(site.source)).replace("%", "%%").replace("\0", " ")
    if not all(word < len(getattr(site, "facts", ())) for word in words):
        words = ()
    return SiteReport(code, _MARK.sub("%lld", text) if words else text, words)


def _reason(primitive: Primitive) -> str:
    if primitive.kind in (Kind.BRANCH, Kind.LOOP):
        return "gives a tensor whose rank depends on the values of tensors"
    return stated_reason(Destination.NATIVE, primitive) or "has no native code, and needs Python"


def problems(generated: Emitted, nodes: list[Any]) -> Iterator[tuple[str, Source | None]]:
    """Name what cannot run without Python."""
    for site in generated.plan.sites:
        if isinstance(site, callbacks.PythonSite) and site.node.primitive is not CHECK:
            yield f"`{op_name(site.node)}` {_reason(site.node.primitive)}", site.source
    for step in generated.plan.block.walk():
        if isinstance(step, LapackRoutine):
            yield f"`{op_name(step.node)}` needs SciPy's LAPACK for these matrices", step.node.source
    for node in nodes:
        if node.primitive in (READ, ASSIGN) and is_open_cell(node.operands[0]._type):
            yield f"`{op_name(node)}` uses a variable whose shape is not fixed", node.source
        # Native code can do these, but only in this process.
        reason = stated_reason(Destination.C, node.primitive)
        if reason and not stated_reason(Destination.NATIVE, node.primitive):
            yield f"`{op_name(node)}` {reason}", node.source
