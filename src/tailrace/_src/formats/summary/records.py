"""Writing one summary, at once or each time that a graph runs."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tailrace._src.api.control.control_flow import cond
from tailrace._src.core import dtypes, errors
from tailrace._src.core.context import at_user_line, context, current_line, using
from tailrace._src.core.tensor import Array, EagerTensor, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.formats import protos
from tailrace._src.formats.protos.tensors import tensor_proto
from tailrace._src.formats.summary import scopes
from tailrace._src.formats.summary.writers import SummaryWriter
from tailrace._src.primitives.control.effects import callback
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.values.names import name_scope, scoped


def _value_of(setting: Any) -> Any:
    return setting() if callable(setting) else setting


def _as_step(step: Any) -> Tensor:
    tensor = convert(_value_of(step), None, dtypes.int64)
    if tensor.dtype.kind not in "iuf" or not tensor.shape.is_compatible_with([]):
        message = f"A summary's step must be one number, not {tensor.dtype.name} of shape {tensor.shape}."
        raise ValueError(at_user_line(message))
    return tensor


@dataclasses.dataclass(frozen=True, eq=False)
class PendingSummary:
    """A summary, as the function of a callback. Its operands are the data and then, if it has one, the step.

    What it lacks comes from the graphs that it is inlined into, or else from the thread that runs it.
    """

    # None only asks whether a summary would be written.
    tag: str | None
    metadata: bytes = b""
    # From the data to the array that is stored.
    encode: Callable[..., Array] = np.asarray
    data_count: int = 0
    writer: SummaryWriter | None = None
    # Whether a `record_if` in the graph has already let it through.
    is_allowed: bool = False

    def reapply(self, *operands: Tensor) -> Sequence[Tensor]:
        """Write the summary, or add it to the graph. The one result says whether it was written."""
        if context.replica is not None and context.replica._index:
            # The replicas of a process share its writer, so only the first uses it.
            return [convert(False)]
        if context.builder is None:
            return [EagerTensor(self(*(x._value for x in operands))[0], dtypes.bool_)]
        settings = scopes.settings()
        if len(operands) == self.data_count and settings.get("step") is not None:
            operands = (*operands, _as_step(settings["step"]))
        decides = not self.is_allowed and "condition" in settings
        writer = self.writer or settings.get("writer")
        bound = dataclasses.replace(self, writer=writer, is_allowed=self.is_allowed or decides)

        def write() -> Any:
            return callback(bound, operands, [TensorType(dtypes.bool_, ())])[0]

        condition = _value_of(settings["condition"]) if decides else True
        if is_tensor_like(condition):
            # So a step that is not recorded never leaves native code.
            return [cond(condition, write, lambda: convert(False))]
        return [write() if condition else convert(False)]

    def __call__(self, *arrays: Array) -> list[Array]:
        with using(None):
            return [np.array(self._write(arrays[: self.data_count], *arrays[self.data_count :]))]

    @staticmethod
    def silent(*arrays: Array) -> list[Array]:
        """What `explain` calls instead."""
        return [np.array(False)]

    def _write(self, data: Sequence[Array], step: Any = None) -> bool:
        settings = scopes.settings()
        writer = self.writer or settings["writer"]
        if writer is None or not (self.is_allowed or _value_of(settings["condition"])):
            return False
        if self.tag is None:
            return True
        if (step := settings["step"] if step is None else step) is None:
            message = "No step set. Pass `step`, or call `tf.summary.experimental.set_step`."
            raise ValueError(at_user_line(message))
        try:
            array = self.encode(*data)
        except errors.OpError as error:
            raise errors.at(error, current_line()) from None
        value = protos.SummaryValue(tag=self.tag, tensor=tensor_proto(array, dtypes.as_dtype(array.dtype)))
        value.metadata.MergeFromString(self.metadata)
        return writer._write(step=int(_as_step(step)._value), summary={"value": [value]})


def plugin_metadata(plugin: str, description: str | None = None, content: bytes = b"") -> bytes:
    """Return the SummaryMetadata that sends a summary to one of TensorBoard's dashboards."""
    data = {"plugin_name": plugin, "content": content}
    message = protos.SummaryMetadata(plugin_data=data, summary_description=description)
    return bytes(message.SerializeToString())


def record(
    tag: str, metadata: bytes, encode: Callable[..., Array], data: Sequence[Tensor], step: Any
) -> Tensor:
    """Write `encode(*arrays)` under a tag. It is computed only if it is written."""
    if not isinstance(tag, str):
        raise TypeError(f"A summary's name must be a Python string, not {tag!r:.80}.")
    steps = [] if step is None else [_as_step(step)]
    return PendingSummary(tag, metadata, encode, len(data)).reapply(*data, *steps)[0]


def write(tag: str, tensor: Any, step: Any = None, metadata: Any = None, name: str | None = None) -> Tensor:
    """Write any tensor, with a SummaryMetadata message or its bytes. Return whether it was written."""
    serialized = metadata.SerializeToString() if hasattr(metadata, "SerializeToString") else metadata
    return record(tag, serialized or b"", np.asarray, [convert(_value_of(tensor))], step)


def should_record_summaries() -> Tensor:
    """Return whether there is a writer and `record_if` allows summaries."""
    return PendingSummary(None).reapply()[0]


@contextlib.contextmanager
def summary_scope(
    name: str | None, default_name: str = "summary", values: Any = None
) -> Iterator[tuple[str, str]]:
    """Open a name scope. It gives the tag for a summary with this name, and the scope."""
    tag = scoped(name := name or default_name)
    with name_scope(name) as inner:
        yield tag, inner


EXPORTS = {
    "should_record_summaries": "summary.should_record_summaries",
    "summary_scope": "summary.experimental.summary_scope",
    "write": "summary.write",
}
