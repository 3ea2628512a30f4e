"""`tf.print`, which prints every time that a graph runs."""

from __future__ import annotations

import dataclasses
import logging
import math
import pprint
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, nest
from tailrace._src.core.argument_use import Use, uses
from tailrace._src.core.tensor import Array, Tensor
from tailrace._src.primitives.control.effects import emit
from tailrace._src.primitives.convert import convert, is_tensor_like
from tailrace._src.values.sparse import SparseTensor

_ESCAPES = {code: f"\\{code:03o}" for code in (*range(32), 127)} | {
    ord(char): "\\" + letter for char, letter in zip("\n\r\t\"'\\", "nrt\"'\\")
}
_LOG_LEVELS = (logging.INFO, logging.WARNING, logging.ERROR)
_LOG_FUNCTIONS = ("info", "warn", "warning", "error")


def _format_float(value: float, wide: bool) -> str:
    """Use few digits if they name the number exactly, and otherwise enough for any number."""
    short = format(value, ".15g" if wide else ".6g")
    if not math.isfinite(value) or (float(short) if wide else float(np.float32(short))) == value:
        return short
    return format(value, ".17g" if wide else ".9g")


def _format_element(value: Any, dtype: np.dtype[Any]) -> str:
    if isinstance(value, bytes):
        return '"' + value.decode(errors="replace").translate(_ESCAPES) + '"'
    if dtype.kind in "biu":
        return str(int(value))
    if dtype.kind == "c":
        real, imag = (_format_float(float(part), dtype.itemsize > 8) for part in (value.real, value.imag))
        return f"({real},{imag})"
    return _format_float(float(value), dtype.itemsize > 4)


def format_array(array: Array, summarize: int = 3) -> str:
    """Show an array as `tf.print` does, with `summarize` entries at each end of an axis, or all for -1."""
    ends = array.size if summarize < 0 else min(summarize, array.size)

    def show(part: Any, axis: int) -> str:
        if axis == array.ndim:
            return _format_element(part, array.dtype)
        inner = array.ndim - axis - 1
        gap = "\n" * inner + " " * (axis + 1) if inner else " "
        head = gap.join(show(row, axis + 1) for row in part[:ends])
        tail = [show(row, axis + 1) for row in part[max(ends, len(part) - ends) :]]
        return "[" + gap.join([head, *(["..."] if len(part) > 2 * ends else []), *tail]) + "]"

    return show(array if array.ndim else array[()], 0)


class _Hole:
    """Keeps a tensor's place while a structure is laid out, which may change the order of its leaves."""

    MARK = "\0"
    # Lines break where TensorFlow's do if a hole is as wide as its placeholder.
    WIDTH = 4

    def __init__(self, number: int) -> None:
        self.text = self.MARK + chr(0x10000 + number) * (self.WIDTH - 1)

    def __repr__(self) -> str:
        return self.text

    @staticmethod
    def number(text: str) -> int:
        """Return the number of the hole whose mark came just before `text`."""
        return ord(text[0]) - 0x10000


@dataclasses.dataclass(frozen=True, eq=False)
class Template:
    """Text with arrays in it. It is data and not a closure, so that a graph that prints can be saved."""

    # The text before the first array, and after each one.
    texts: Sequence[str]
    summarize: int

    def __call__(self, *arrays: Array) -> bytes:
        shown = (format_array(array, self.summarize) + text for array, text in zip(arrays, self.texts[1:]))
        return (self.texts[0] + "".join(shown)).encode(errors="surrogatepass")


@dataclasses.dataclass(frozen=True, eq=False)
class Printer:
    """Writes arrays to "stdout", "stderr" or "file://<path>". Without a template it takes one string."""

    stream: str
    template: Template | None
    end: str

    def __call__(self, *arrays: Array) -> None:
        text = (self.template(*arrays) if self.template else arrays[0].item()).decode(errors="replace")
        if self.stream.startswith("file://"):
            with open(self.stream.removeprefix("file://"), "a", encoding="utf-8", newline="") as file:
                file.write(text + self.end)
            return
        # Looked up for each call, so that a graph follows `contextlib.redirect_stdout`.
        stream = sys.stdout if self.stream == "stdout" else sys.stderr
        try:
            stream.write(text + self.end)
        except UnicodeEncodeError:
            # Output that is redirected on Windows has a code page with few letters.
            escaped = (text + self.end).encode(stream.encoding, "backslashreplace")
            stream.write(escaped.decode(stream.encoding))
        stream.flush()


def _stream_name(stream: Any) -> str:
    if isinstance(stream, str) and stream.startswith("file://"):
        return stream
    if stream is sys.stdout or stream is sys.__stdout__:
        return "stdout"
    logs = stream in _LOG_LEVELS or getattr(stream, "__name__", None) in _LOG_FUNCTIONS
    if stream is None or stream is sys.stderr or stream is sys.__stderr__ or logs:
        return "stderr"
    raise ValueError(
        f"Unsupported output stream {stream!r}. Use sys.stdout, sys.stderr, a logging level or"
        " 'file://<path>'."
    )


@uses(Use.SHOWN)
def print_(
    *inputs: Any,
    output_stream: Any = None,
    summarize: int | None = 3,
    sep: str = " ",
    end: str = "\n",
    name: str | None = None,
) -> None:
    """Print values, tensors and structures of them when the graph runs, by default to standard error.

    `summarize` is how many entries to show at each end of an axis; -1 shows all.
    """
    stream = _stream_name(output_stream)
    ends = 3 if summarize is None else int(summarize)
    if len(inputs) == 1 and is_tensor_like(inputs[0]):
        inputs = (only := convert(inputs[0]),)
        if only.dtype is dtypes.string and only._type.shape == ():
            emit(Printer(stream, None, end), only)
            return
    tensors: list[Tensor] = []
    # The text before the first tensor, and after each one.
    texts = [""]
    for position, value in enumerate(inputs):
        first, *rest = [value] if isinstance(value, str) else _lay_out(value, tensors)
        texts[-1] += (sep if position else "") + first
        texts += rest
    emit(Printer(stream, Template(texts, ends), end), *tensors)


class _Verbatim:
    """Text that `pprint` neither quotes nor breaks."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


def _lay_out(value: Any, tensors: list[Tensor]) -> list[str]:
    """Return the text around the tensors of a structure, and add those to `tensors` in the same order."""
    found: list[Tensor] = []

    def hole(leaf: Any) -> Any:
        if hasattr(type(leaf), "_map_replicas"):
            return leaf._map_replicas(lambda part: nest.map_structure(hole, part))
        if isinstance(leaf, SparseTensor):
            parts = map(hole, (leaf.indices, leaf.values, leaf.dense_shape))
            return _Verbatim("'SparseTensor(indices={!r}, values={!r}, shape={!r})'".format(*parts))
        if not is_tensor_like(leaf):
            return leaf
        found.append(convert(leaf))
        return _Hole(len(found) - 1)

    first, *rest = pprint.pformat(nest.map_structure(hole, value)).split(_Hole.MARK)
    tensors += [found[_Hole.number(text)] for text in rest]
    return [first, *(text[_Hole.WIDTH - 1 :] for text in rest)]


EXPORTS = {"print_": "print"}
