"""Builds ONNX graphs. Every name is unique in the whole model, as a subgraph may not shadow an outer one."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import helper, numpy_helper

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import DType
from tailrace._src.core.source import Source
from tailrace._src.core.tensor import Array
from tailrace._src.core.types import Shape
from tailrace._src.formats.export.model import brief

# An index that is out of range for anything. ONNX counts negative ones from the end.
NOWHERE = 2**62
# Equal constants of up to this many elements are written once.
_MOST_MERGED = 1024

# The dtypes for which onnxruntime has kernels. An operator that is not here takes any.
_FLOATS, _CORE = "float32 float64", "float32 float64 int32 int64"
_WIDE = f"{_CORE} uint32 uint64"
_NUMBERS = f"{_WIDE} int8 int16 uint8 uint16"
_KERNELS = {
    name: kinds.split()
    for names, kinds in {
        "Acos Acosh Asin Asinh Atan Atanh Cosh Sinh Tan Erf Softplus Det": "float32",
        "Conv ConvTranspose AveragePool MaxPool": "float32",
        "Ceil Floor Round Cos Sin Exp Log Sqrt Tanh Sigmoid Relu Softmax LogSoftmax DFT": _FLOATS,
        "Reciprocal": _FLOATS,
        "CumSum Neg Pow Range ReduceSum ReduceProd ReduceMax ReduceMin ArgMax ArgMin TopK": _CORE,
        "ReduceL1 ScatterElements": _CORE,
        "MatMul Max Min": _WIDE,
        "Abs Add Sub Mul Div Mod Less LessOrEqual Sign": _NUMBERS,
        "Equal Size": f"{_NUMBERS} bool",
        "Expand": f"{_NUMBERS} bool float16",
        "Pad": f"{_WIDE} bool int8 uint8",
        "Where": f"{_CORE} uint8",
    }.items()
    for name in names.split()
}
_RESULTS = dict.fromkeys(["Equal", "Less", "LessOrEqual"], dtypes.bool_)
_RESULTS |= dict.fromkeys(["ArgMax", "ArgMin", "TopK", "NonZero", "Shape", "Size"], dtypes.int64)
_RESULTS["SequenceLength"] = dtypes.int64


class InexpressibleError(Exception):
    """ONNX cannot do what a node does. The message follows the name of the operation."""


class NodeArg(NamedTuple):
    """A tensor in ONNX, or a sequence of them."""

    name: str
    dtype: DType
    # What graphs declare about it.
    shape: Shape = None
    is_sequence: bool = False
    known: Array | None = None
    # It counts the iterations of an outermost loop, so it takes no value twice.
    is_counter: bool = False


# An optional input that is left out.
ABSENT = NodeArg("", dtypes.int64)


def element_type(dtype: DType) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype.numpy))


def declared(x: NodeArg) -> Any:
    """Return the description that an input or output of a graph needs."""
    make = helper.make_tensor_sequence_value_info if x.is_sequence else helper.make_tensor_value_info
    return make(x.name, element_type(x.dtype), x.shape)


def _carrier(op: str, dtype: DType) -> DType:
    """Return the dtype in which an operator is computed. uint64 wraps around just as int64 does."""
    if op not in _KERNELS or dtype.name in _KERNELS[op]:
        return dtype
    wider = dtypes.float32 if dtype.is_floating else dtypes.int32 if dtype.size < 4 else dtypes.int64
    if wider.size < dtype.size or wider.name not in _KERNELS[op]:
        raise InexpressibleError(f"has no {dtype.name} version in onnxruntime")
    return wider


class Scope:
    """One graph. Calling it adds a node: `g("Add", x, 1)`. Lists and arrays become int64 constants."""

    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        self.nodes: list[Any] = []
        self._seen: dict[Any, NodeArg] = {}
        # What each variable holds at this point.
        self.state: dict[str, NodeArg] = dict(parent.state) if parent else {}
        self.source: Source | None = parent.source if parent else None
        self.is_in_loop: bool = parent.is_in_loop if parent else False
        # The rest belongs to the whole model.
        self.initializers: list[Any] = parent.initializers if parent else []
        self.problems: list[tuple[str, Source | None]] = parent.problems if parent else []
        self._constants: dict[Any, NodeArg] = parent._constants if parent else {}
        self._count: itertools.count[int] = parent._count if parent else itertools.count()

    def fresh(self, hint: str) -> str:
        # The names of inputs, outputs and variables have no dot.
        return f"{hint}.{next(self._count)}"

    def constant(self, value: Any, dtype: DType = dtypes.int64) -> NodeArg:
        array = np.asarray(value, dtype.numpy)
        key = dtype, array.shape, array.tobytes() if array.size <= _MOST_MERGED else self.fresh("")
        if key not in self._constants:
            self._constants[key] = x = NodeArg(self.fresh("constant"), dtype, array.shape, known=array)
            self.initializers.append(numpy_helper.from_array(array, x.name))
        return self._constants[key]

    def __call__(self, op: str, *inputs: Any, **attrs: Any) -> NodeArg:
        # The condition of a Where has a dtype of its own.
        first = 1 if op == "Where" else 0
        dtype = next((x.dtype for x in inputs[first:] if isinstance(x, NodeArg)), dtypes.int64)
        carrier = _carrier(op, dtype)
        given = []
        for i, x in enumerate(inputs):
            if not isinstance(x, NodeArg):
                x = self.constant(x, dtype if np.isscalar(x) else dtypes.int64)
            given.append(self.cast(x, carrier) if x.dtype is dtype and i >= first else x)
        if op in _RESULTS:
            return self.node(op, given, _RESULTS[op], **attrs)
        return self.cast(self.node(op, given, carrier, **attrs), dtype)

    def node(self, op: str, inputs: Sequence[NodeArg], dtype: DType, /, **attrs: Any) -> NodeArg:
        """Add a node unless there is one like it, and return its last output."""
        names = [x.name for x in inputs]
        key = (op, *names, repr(attrs))
        scope = self
        while key not in scope._seen and scope.parent:
            scope = scope.parent
        if key in scope._seen:
            return scope._seen[key]
        outputs = [self.fresh(op) for _ in range(2 if op == "TopK" else 1)]
        self._add(op, names, outputs, outputs[-1], **attrs)
        is_sequence = op in ("SequenceEmpty", "SequenceInsert", "SequenceErase")
        self._seen[key] = NodeArg(outputs[-1], dtype, is_sequence=is_sequence)
        return self._seen[key]

    def _add(self, op: str, inputs: list[str], outputs: list[str], name: str, /, **attrs: Any) -> None:
        # A runtime names the node that failed.
        self.nodes.append(helper.make_node(op, inputs, outputs, name + brief(self.source), **attrs))

    def cast(self, x: NodeArg, dtype: DType) -> NodeArg:
        if x.dtype is dtype:
            return x
        if x.known is not None and x.known.size == 1 and x.dtype.kind == dtype.kind:
            return self.constant(x.known.astype(dtype.numpy), dtype)
        return self.node("Cast", [x], dtype, to=element_type(dtype))._replace(is_counter=x.is_counter)

    def size(self, n: int | NodeArg) -> NodeArg:
        return self.cast(n, dtypes.int64) if isinstance(n, NodeArg) else self.constant(n)

    def vector(self, sizes: Sequence[int | NodeArg]) -> NodeArg:
        """Return some sizes as one tensor."""
        if not any(isinstance(n, NodeArg) for n in sizes):
            return self.constant(sizes)
        parts = [self("Unsqueeze", self.size(n), [0]) if isinstance(n, NodeArg) else [n] for n in sizes]
        return self("Concat", *parts, axis=0)

    def dim(self, x: NodeArg, axis: int) -> NodeArg:
        return self("Gather", self("Shape", x), axis)

    def reshape(self, x: NodeArg, shape: Sequence[int | NodeArg]) -> NodeArg:
        return self("Reshape", x, self.vector(shape), allowzero=1)

    def index(self, x: NodeArg) -> NodeArg:
        """Return indices of which the negative ones are out of range."""
        x = self.size(x)
        if x.known is not None and (x.known >= 0).all():
            return x
        return self("Where", self("Less", x, 0), NOWHERE, x)

    def all(self, x: NodeArg) -> NodeArg:
        failures = self("NonZero", self("Reshape", self("Not", x), [-1]))
        return self("Equal", self("Size", failures), 0)

    def insist(self, ok: NodeArg, message: str) -> None:
        """Fail unless a scalar holds. ONNX has no assertion, but an index out of range is an error."""
        if ok.known is not None:
            # A constant failure would be found while the model is loaded, even in a branch that never runs.
            ok = self("Less", self.node("RandomUniform", [], dtypes.float32, shape=[1]), -1)
        index = self.cast(self("Not", ok), dtypes.int64)
        name = self.fresh("check")
        self._add("Gather", [self.constant([0]).name, index.name], [name], f"{name}: {message}")

    def output(self, x: NodeArg, name: str | None = None) -> NodeArg:
        """Return a copy, because a graph must compute each of its outputs itself."""
        name = name or self.fresh("result")
        self._add("Identity", [x.name], [name], name)
        return x._replace(name=name, known=None)

    def _subgraph(self, inputs: Sequence[NodeArg], results: Sequence[NodeArg]) -> Any:
        outputs = [declared(self.output(y)) for y in results]
        return helper.make_graph(self.nodes, self.fresh("graph"), list(map(declared, inputs)), outputs)

    def _control(self, op: str, inputs: list[str], like: Sequence[NodeArg], **graphs: Any) -> list[NodeArg]:
        outputs = [NodeArg(self.fresh(op), x.dtype, None, x.is_sequence) for x in like]
        self._add(op, inputs, [y.name for y in outputs], outputs[0].name, **graphs)
        return outputs

    def branch(self, condition: NodeArg, *arms: Callable[[Scope], Sequence[NodeArg]]) -> list[NodeArg]:
        """Add an If. Each of the two arms gets a scope, and returns values."""
        graphs = {}
        for key, arm in zip(("then_branch", "else_branch"), arms, strict=True):
            inner = Scope(self)
            results = [y._replace(shape=None) for y in arm(inner)]
            graphs[key] = inner._subgraph([], results or [condition])
        return self._control("If", [condition.name], results or [condition], **graphs)[: len(results)]

    def loop(
        self, most: NodeArg | None, initial: Sequence[NodeArg], body: Callable[..., Sequence[NodeArg]]
    ) -> list[NodeArg]:
        """Add a Loop that runs while the first carry is true, and return the other carries and the stacks.

        `body(scope, iteration, *carries)` returns the next carries, followed by the rows to stack.
        """
        inner = Scope(self)
        inner.is_in_loop = True
        carries = [x._replace(name=self.fresh("carry"), known=None, is_counter=False) for x in initial]
        inputs = [NodeArg(self.fresh("iteration"), dtypes.int64, ()), *carries]
        results = list(body(inner, *inputs))
        results[: len(carries)] = [y._replace(shape=x.shape) for x, y in zip(carries, results)]
        names = [most.name if most else "", *(x.name for x in initial)]
        return self._control("Loop", names, results[1:], body=inner._subgraph(inputs, results))
