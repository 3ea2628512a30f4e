"""The gradient of `py_function`.

A differentiable callback has `python`: the user's function, from eager tensors to a list of them, which
calling the callback goes through. To differentiate it without running it twice, it runs under a tape of its
own, and one more output carries that tape to the callback that computes the gradient.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tailrace._src.autodiff.backprop import Sums, or_zeros, pull_back, recording
from tailrace._src.autodiff.residuals import replace_node
from tailrace._src.core import dtypes
from tailrace._src.core.context import context, using
from tailrace._src.core.records import Record
from tailrace._src.core.tensor import Array, EagerTensor, SymbolicTensor, Tensor
from tailrace._src.core.types import TensorType, Type
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.control.effects import CALLBACK, callback
from tailrace._src.primitives.math import elementwise as ew

# A string, because then the tape lives exactly as long as a graph keeps the value.
RECEIPT = TensorType(dtypes.string, ())


class _Receipt(bytes):
    """One run of a user's function."""

    records: list[Record]
    inputs: list[Tensor]
    outputs: list[Tensor]


def _run_recorded(python: Callable[..., list[Tensor]], tensors: Sequence[Tensor]) -> _Receipt:
    receipt = _Receipt()
    # Fresh tensors, because one tensor may be several operands.
    receipt.inputs = [ew.identity(x) for x in tensors]
    with recording(receipt.inputs) as tape:
        receipt.outputs = python(*receipt.inputs)
    receipt.records = tape.records
    return receipt


class _Receipted:
    """A differentiable callback that also returns the receipt for its run."""

    has_receipt = True

    def __init__(self, function: Any) -> None:
        self.function, self.python = function, function.python

    def __call__(self, *arrays: Array) -> list[Array]:
        box = np.empty((), object)

        def recorded(*tensors: Tensor) -> list[Tensor]:
            box[()] = receipt = _run_recorded(self.python, tensors)
            return receipt.outputs

        # The callback itself converts the arrays and the errors.
        watched = copy.copy(self.function)
        watched.python = recorded
        return [*watched(*arrays), box]


def with_receipt(function: Any, types: Sequence[Type]) -> tuple[Any, tuple[Type, ...]]:
    """Return a callback and its types, with a receipt as the last result if it is differentiable."""
    if getattr(function, "python", None) is None or getattr(function, "has_receipt", False):
        return function, tuple(types)
    return _Receipted(function), (*types, RECEIPT)


def differentiable_callback(function: Any, operands: Sequence[Tensor], types: Sequence[Type]) -> list[Tensor]:
    """Like `callback`, but an eager tape will not have to run the function again."""
    count = len(types)
    if context.builder is None and context.tapes:
        function, types = with_receipt(function, types)
    return list(callback(function, operands, types)[:count])


class _Gradient:
    """The callback from a receipt, the inputs and the outputs' gradients to the wanted gradients."""

    def __init__(self, forward: Any, wanted: Sequence[bool], present: Sequence[bool]) -> None:
        def python(ticket: Tensor, *tensors: Tensor) -> list[Tensor]:
            receipt, gs = ticket._value[()], iter(tensors[len(wanted) :])
            # A tape that wants the next order has to see the function run.
            if context.tapes or not isinstance(receipt, _Receipt):
                receipt = _run_recorded(forward, tensors[: len(wanted)])
            sources = [x for x, want in zip(receipt.inputs, wanted) if want]
            seeds = [next(gs) if given else None for given in present]
            sums = pull_back(receipt.records, receipt.outputs, seeds, sources)
            return [or_zeros(sums.get(x), x) for x in sources]

        self.python = python

    def __call__(self, *arrays: Array) -> list[Array]:
        with using(None):
            tensors = self.python(*(EagerTensor(np.array(x), dtypes.BY_NUMPY[x.dtype]) for x in arrays))
        return [g._value for g in tensors]


def _callback_backward(
    record: Record, gs: Sequence[Tensor | None], wanted: Sequence[bool], _: Sums
) -> list[Tensor | None]:
    function, operands = record.attrs["function"], record.operands
    if getattr(function, "python", None) is None or not any(wanted):
        return [None] * len(operands)
    first = record.outputs[0]
    if not getattr(function, "has_receipt", False) and isinstance(first, SymbolicTensor):
        function, types = with_receipt(function, record.attrs["types"])
        attrs = {"function": function, "types": types}
        replace_node(record, lambda: operands, attrs, [SymbolicTensor(RECEIPT, first._owner)])
    receipt = record.outputs[-1] if getattr(function, "has_receipt", False) else ix.zero(dtypes.string)
    gradient = _Gradient(function.python, wanted, [g is not None for g in gs])
    arguments = [receipt, *operands, *(g for g in gs if g is not None)]
    result_types = [x._type for x, want in zip(operands, wanted) if want]
    found = iter(callback(gradient, arguments, result_types))
    return [next(found) if want else None for want in wanted]


CALLBACK.backward = _callback_backward
