"""`tailrace.export`."""

from __future__ import annotations

import importlib.util
from typing import Any

from tailrace._src.core.files import write_atomically
from tailrace._src.core.paths import as_path, local_path


def to_c(concrete: Any, folder: Any, name: str | None = None, target: str = "portable") -> list[str]:
    """Compile a concrete function, with the values of its variables, for C programs on Linux.

    Writes `name.h` and `name.o` to the folder, and `libname.so` if there is a C compiler to link it, and
    returns their paths. `name` starts every symbol, and is by default the function's. `target` is
    "portable", "native", "aarch64", or a processor such as "x86-64-v4".

    A `tf.function` with an input signature will do too. Operations that need Python raise one
    UnimplementedError that names them all, each with its source line.
    """
    from tailrace._src.formats.c.folder import export

    return export(concrete, local_path(folder), name, target)


def to_onnx(concrete: Any, path: Any, opset: int | None = None) -> None:
    """Write a concrete function, with the values of its variables, as an ONNX model.

    `opset` is 21 or 23, in which attention is one operator. By default it is 21, unless the function has
    attention and the installed onnxruntime runs that operator.

    A `tf.function` with an input signature will do too. Operations that ONNX cannot express raise one
    UnimplementedError that names them all, each with its source line.
    """
    path = as_path(path)
    if importlib.util.find_spec("onnx") is None:
        raise ImportError('`to_onnx` needs the onnx package. Install it with `pip install "tailrace[onnx]"`.')
    from tailrace._src.formats.onnx.document import serialized

    write_atomically(path, serialized(concrete, opset))


EXPORTS = {"to_c": "export.to_c", "to_onnx": "export.to_onnx"}
