"""The rows of an explanation, and how it shows as text and as a web page."""

from __future__ import annotations

import base64
import collections
import contextlib
import dataclasses
import html
import linecache
import os
from collections.abc import Sequence
from typing import NamedTuple

from tailrace._src.core.paths import local_path
from tailrace._src.core.source import Source
from tailrace._src.function.diagnostics.explain import picture

_TEXT_ROWS, _PAGE_ROWS = 12, 200
# Why Python runs an operation that is usually native.
_CAUSES = dict.fromkeys(
    ("ReadVariableOp", "AssignVariableOp", "Update"),
    "Python reads and writes a variable whose rank is not fixed, or that holds strings.",
) | {"Deferred": "Python computes with a tensor whose rank is known only when the graph runs."}
# Every rule names the outer element, so that a notebook's own page is left alone.
_STYLE = """
.tailrace { font: 14px/1.45 system-ui, sans-serif; color: #1d2433; background: #fff; padding: 8px 20px 20px }
.tailrace h1 { font: 600 15px/1.5 ui-monospace, monospace; overflow-wrap: anywhere }
.tailrace h2 { font-size: 15px; margin: 22px 0 4px }
.tailrace p { margin: 4px 0; color: #555f73; white-space: pre-wrap }
.tailrace .columns { display: flex; flex-wrap: wrap; gap: 0 32px; align-items: flex-start }
.tailrace .columns > div { flex: 3 1 620px; min-width: 0 }
.tailrace .columns > div + div { flex: 2 1 380px }
.tailrace .graph { display: block; overflow: auto; max-height: 90vh }
.tailrace .graph input { display: none }
.tailrace .graph img { max-width: 100%; max-height: 88vh; cursor: zoom-in }
.tailrace .graph :checked + img { max-width: none; max-height: none; cursor: zoom-out }
.tailrace table { border-collapse: collapse; width: 100% }
.tailrace tr { background: none !important }
.tailrace th, .tailrace td { padding: 3px 12px 3px 4px; text-align: left; vertical-align: top }
.tailrace th { color: #555f73; font-weight: 500; border-bottom: 1px solid #c5cbd8 }
.tailrace td { border-bottom: 1px solid #eceef3 }
.tailrace .number, .tailrace .share { text-align: right; font-variant-numeric: tabular-nums }
.tailrace .share { width: 90px; background: linear-gradient(to right, #ffb380 var(--share), #0000 0) }
.tailrace .word { white-space: nowrap }
.tailrace .code { font: 13px/1.55 ui-monospace, monospace; overflow-wrap: anywhere }
"""


class PassRow(NamedTuple):
    """A stage of the optimiser: the nodes before and after it, and how many of the latter are in loops."""

    name: str
    before: int
    after: int
    in_loops: int


class KernelRow(NamedTuple):
    """Operations that run as one piece of code, `calls` times in a call. Unknown extents are None."""

    kind: str
    extents: tuple[int | None, ...]
    operations: tuple[str, ...]
    sources: tuple[Source, ...]
    calls: int
    share: float


class Line(NamedTuple):
    """A line of source, and the fraction of the time that its operations and their gradients take."""

    source: Source
    share: float
    operations: tuple[str, ...]


class _Table(NamedTuple):
    title: str
    # Each column's heading and class.
    columns: dict[str, str]
    rows: list[Sequence[str]]

    def text(self) -> str:
        rows = [list(self.columns), *self.rows[:_TEXT_ROWS]]
        widths = [max(map(len, column)) for column in zip(*rows)]
        aligns = [str.rjust if kind in ("number", "share") else str.ljust for kind in self.columns.values()]
        lines = ["  ".join(align(x, n) for x, n, align in zip(row, widths, aligns)).rstrip() for row in rows]
        return "\n  ".join([self.title, *lines, *self._rest(_TEXT_ROWS)])

    def html(self) -> str:
        def cell(text: str, kind: str) -> str:
            bar = f' style="--share: {html.escape(text)}"' if kind == "share" else ""
            return f'<td class="{kind}"{bar}>{html.escape(text)}</td>'

        head = "".join(
            f'<th class="{"number" if kind in ("number", "share") else "word"}">{name}</th>'
            for name, kind in self.columns.items()
        )
        rows = [head, *("".join(map(cell, row, self.columns.values())) for row in self.rows[:_PAGE_ROWS])]
        body = "\n".join(f"<tr>{row}</tr>" for row in rows)
        rest = "".join(f"<p>{line}</p>" for line in self._rest(_PAGE_ROWS))
        return f"<h2>{self.title}</h2>\n<table>\n{body}\n</table>{rest}"

    def _rest(self, shown: int) -> list[str]:
        return [f"and {len(self.rows) - shown} more"] if len(self.rows) > shown else []


def _duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 0.9995 else ("ms", 1e3) if seconds >= 0.9995e-3 else ("µs", 1e6)
    return f"{seconds * scale:.3g} {unit}"


def _few(names: Sequence[str], most: int = 8) -> str:
    return ", ".join([*names[:most], *([f"and {len(names) - most} more"] if len(names) > most else [])])


def _counted(names: Sequence[str]) -> str:
    return _few([name if n == 1 else f"{n} {name}" for name, n in collections.Counter(names).items()])


def _places(sources: Sequence[Source]) -> str:
    """Show lines as `a.py:3, 4, b.py:9`."""
    files = [None, *(source.file for source in sources)]
    shown = [
        str(source.line) if source.file == before else f"{os.path.basename(source.file)}:{source.line}"
        for before, source in zip(files, sources)
    ]
    return _few(shown, 5)


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    """What `Function.explain` found. Print it, show it in a notebook, or `save` it as a web page."""

    signature: str
    # The median time of a run, and the number of runs.
    seconds: float
    runs: int
    # Why the graph is interpreted, if it is.
    fallback: str | None
    passes: list[PassRow]
    # These two start with the costliest.
    kernels: list[KernelRow]
    lines: list[Line]
    _dot: str | None
    # The text of the lines, read at once, as the files may be edited later.
    _code: dict[Source, str] = dataclasses.field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self._code.update((x.source, linecache.getline(*x.source[:2]).strip()) for x in self.lines)

    def _summary(self) -> str:
        runs = "one run" if self.runs == 1 else f"the median of {self.runs} runs"
        how = f"It is interpreted, because {self.fallback}" if self.fallback else self._native()
        return f"A call takes {_duration(self.seconds)} ({runs}). {how}"

    def _native(self) -> str:
        slow = [kernel for kernel in self.kernels if kernel.kind == "Python" and kernel.calls]
        if not slow:
            return "It runs as native code."
        calls, share = sum(x.calls for x in slow), sum(x.share for x in slow)
        often = "once" if calls == 1 else f"{calls:,} times"
        causes = dict.fromkeys(_CAUSES[name] for x in slow for name in x.operations if name in _CAUSES)
        summary = f"It runs as native code that calls Python {often}, for {share:.0%} of the time."
        return "\n".join([summary, *causes])

    def _tables(self) -> list[_Table]:
        lines: list[Sequence[str]] = [
            (f"{line.share:.1%}", _places([line.source]), self._code[line.source]) for line in self.lines
        ]
        kernels: list[Sequence[str]] = [
            (
                f"{kernel.share:.1%}",
                f"{kernel.calls:,}",
                f"{kernel.kind} {'x'.join('?' if n is None else str(n) for n in kernel.extents)}".strip(),
                _places(kernel.sources),
                _counted(kernel.operations),
            )
            for kernel in self.kernels
        ]
        passes: list[Sequence[str]] = [(name, *(f"{n:,}" for n in counts)) for name, *counts in self.passes]
        about_kernels = {"Time": "share", "Calls": "number", "Kind": "word", "Lines": "", "Operations": ""}
        about_passes = {"Pass": "word", "Nodes before": "number", "After": "number", "In loops": "number"}
        return [
            _Table("Lines", {"Time": "share", "Line": "word", "Source": "code"}, lines),
            _Table("Kernels", about_kernels, kernels),
            _Table("Passes", about_passes, passes),
        ]

    def __repr__(self) -> str:
        tables = [table.text() for table in self._tables()]
        return "\n\n".join([f"{self.signature}\n{self._summary()}", *tables])

    def _picture(self) -> str:
        too_large = f"The graph has more than {picture.MOST_NODES} operations, and is not drawn."
        drawn = picture.render(self._dot) if self._dot else too_large
        if isinstance(drawn, str):
            return f"<p>{html.escape(drawn)}</p>"
        # As an image, the drawing can neither run nor restyle anything.
        source = "data:image/svg+xml;base64," + base64.b64encode(drawn).decode()
        image = f'<img alt="The optimised graph" title="Click to zoom" src="{source}">'
        return f'<label class="graph"><input type="checkbox">{image}</label>'

    def _repr_html_(self) -> str:
        tables = "\n".join(table.html() for table in self._tables())
        return (
            f'<div class="tailrace"><style>{_STYLE}</style>\n<h1>{html.escape(self.signature)}</h1>\n'
            f'<p>{html.escape(self._summary())}</p>\n<div class="columns"><div>{tables}</div>\n'
            f"<div><h2>Optimised graph</h2>{self._picture()}</div></div></div>"
        )

    def html(self) -> str:
        """Return a web page that needs no other file. With Graphviz it has a picture of the graph."""
        return (
            '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n'
            '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
            f"<title>{html.escape(self.signature.partition('(')[0])}</title></head>\n"
            f"<body>{self._repr_html_()}</body></html>\n"
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `html()` to a file."""
        path = local_path(path)
        page, partial = self.html().encode(errors="replace"), f"{path}.{os.urandom(6).hex()}.tmp"
        try:
            with open(partial, "wb") as file:
                file.write(page)
            os.replace(partial, path)
        finally:
            with contextlib.suppress(OSError):
                os.unlink(partial)
