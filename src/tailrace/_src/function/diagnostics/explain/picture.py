"""A drawing of a graph, by Graphviz."""

from __future__ import annotations

import itertools
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from tailrace._src.core.graph import Graph, Node
from tailrace._src.core.op_names import op_names
from tailrace._src.core.tensor import Tensor
from tailrace._src.core.types import CellType
from tailrace._src.primitives.control.control_flow import COND
from tailrace._src.primitives.convert import CONSTANT

# Graphviz takes too long over more, and nobody could read the result.
MOST_NODES = 400
_SECONDS = 20
# A smaller share of the time would show as 0%.
LEAST_SHARE = 0.005


def _quoted(*lines: str) -> str:
    """Graphviz gives meanings to backslashes and to HTML's entities."""
    printable = ("".join(c if c.isprintable() else "?" for c in line[:60]) for line in lines if line)
    escapes = {ord("\\"): "\\\\", ord('"'): '\\"', ord("&"): "&amp;"}
    return '"' + "\\n".join(line.translate(escapes) for line in printable) + '"'


def _type(x: Tensor) -> str:
    shape = x._type.shape
    sizes = ", ".join("?" if n is None else str(n) for n in shape or ())
    return x.dtype.name if shape is None else f"{x.dtype.name}[{sizes}]"


def _where(node: Node) -> str:
    return f"{os.path.basename(node.source.file)}:{node.source.line}" if node.source else ""


class _Drawing:
    def __init__(self, shares: Mapping[Node, float]) -> None:
        self._shares, self._serials = shares, itertools.count()
        self._most = max(shares.values(), default=0) or 1
        self.lines: list[str] = []
        self.edges: dict[str, None] = {}

    def box(self, style: str, inputs: Sequence[str | None], *label: str) -> str:
        name = f"n{next(self._serials)}"
        self.lines.append(f"{name} [label={_quoted(*label)} {style}]")
        self.edges.update((f"{source} -> {name}", None) for source in inputs if source)
        return name

    def add(self, graph: Graph, given: Sequence[str | None]) -> list[str | None]:
        """Draw the nodes, and return the boxes of the results. Constants and variables' handles have none."""
        boxes = dict(zip(map(id, graph.parameters), given))
        for node in graph.nodes:
            if node.primitive is not CONSTANT:
                box = self._node(node, [boxes.get(id(x)) for x in node.operands])
                boxes.update((id(y), box) for y in node.outputs)
        return [boxes.get(id(y)) for y in graph.results]

    def _node(self, node: Node, inputs: list[str | None]) -> str:
        name, share = op_names(node.primitive.name, node.attrs)[1], self._shares.get(node, 0)
        if node.primitive.restage and node.graphs:
            results = inputs[:1] if node.primitive is COND else []
            for role, graph in node.attrs.items():
                if type(graph) is Graph:
                    label, cluster = _quoted(f"{name} {role}, {_where(node)}"), next(self._serials)
                    self.lines.append(f'subgraph cluster{cluster} {{ label={label} color="#8a94a6"')
                    results += self.add(graph, inputs[len(inputs) - len(graph.parameters) :])
                    self.lines.append("}")
            inputs = results
        style = f'fillcolor="0.06 {0.7 * (share / self._most) ** 0.7:.2f} 1"'
        result = _type(node.outputs[0]) if len(node.outputs) == 1 else ""
        percent = f"  {share:.0%}" if share >= LEAST_SHARE else ""
        return self.box(style, inputs, f"{name} {result}", _where(node) + percent)


def dot_text(graph: Graph, shares: Mapping[Node, float]) -> str | None:
    """Describe a graph for Graphviz, with the costly nodes in colour. Return None if it is too large."""
    if sum(node.primitive is not CONSTANT for node in graph.walk()) > MOST_NODES:
        return None
    drawing, ends = _Drawing(shares), 'fillcolor="#dfe9f7"'
    given = [
        None if type(x._type) is CellType else drawing.box(ends, [], f"input {_type(x)}")
        for x in graph.parameters
    ]
    for box, y in zip(drawing.add(graph, given), graph.results):
        drawing.box(ends, [box], f"result {_type(y)}")
    font = 'fontname="Helvetica" fontsize=10'
    style = [
        f"graph [{font} nodesep=0.2 ranksep=0.25 style=rounded labeljust=l]",
        f'node [{font} shape=box style="rounded,filled" color="#8a94a6" height=0.3 margin="0.1,0.04"]',
        'edge [color="#8a94a6" arrowsize=0.6]',
    ]
    return "\n".join(["digraph {", *style, *drawing.lines, *drawing.edges, "}"])


def render(dot: str) -> bytes | str:
    """Return a drawing as SVG, or else the reason why there is none."""
    program = shutil.which("dot")
    if program is None:
        return "Install Graphviz, which has the program dot, to see the graph here."
    try:
        done = subprocess.run([program, "-Tsvg"], input=dot.encode(), capture_output=True, timeout=_SECONDS)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"Graphviz could not draw the graph: {error}"
    if done.returncode:
        return f"Graphviz could not draw the graph: {done.stderr.decode(errors='replace')}"
    return done.stdout
