"""Writes the C header of an export."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

from tailrace._src.core import errors
from tailrace._src.core.dtypes import DType
from tailrace._src.core.tensor import Tensor
from tailrace._src.formats.c.interface import MESSAGE_BYTES
from tailrace._src.formats.c.targets import Machine
from tailrace._src.formats.export.model import Model, unique
from tailrace._src.public import VERSION

# The keywords of C and C++, the header's own names, and common macros.
RESERVED = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires restrict return short signed sizeof static
    static_assert static_cast struct switch template this thread_local throw true try typedef typeid
    typename typeof typeof_unqual union unsigned using virtual void volatile wchar_t while xor xor_eq result
    error int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t EOF I INFINITY NAN NULL complex
    errno imaginary linux stderr stdin stdout unix
""".split()
_STATUSES = {
    "INVALID_ARGUMENT": (errors.InvalidArgumentError, "A bad size or index, or a failed assertion."),
    "RESOURCE_EXHAUSTED": (errors.ResourceExhaustedError, "Not enough memory."),
    "OUT_OF_RANGE": (errors.OutOfRangeError, "An iterator or a counter has reached its end."),
}


def _c_type(dtype: DType) -> str:
    if dtype.kind in "fc":
        return {2: "uint16_t", 4: "float", 8: "double"}[dtype.real_dtype.size]
    return "bool" if dtype.kind == "b" else f"{dtype.name}_t"


def _described(x: Tensor, unknown: Sequence[str]) -> str:
    names = iter(unknown)
    shape = ", ".join(next(names) if n is None else str(n) for n in x._type.shape or ())
    note = ", as pairs of real and imaginary parts" if x.dtype.is_complex else ""
    if x.dtype.is_floating and x.dtype.size == 2:
        note = ", as its bits"
    return f"{x.dtype.name} {f'[{shape}]' if shape else 'scalar'}{note}"


def _comment(*paragraphs: str) -> str:
    lines = [line for text in paragraphs for line in (textwrap.wrap(text, 96) or [""])]
    if len(lines) == 1:
        return f"/* {lines[0]} */"
    return "\n".join(["/*", *(f" * {x}".rstrip() for x in lines), " */"])


def header(model: Model, name: str, machine: Machine) -> str:
    """Return the text of the header."""
    taken = {*RESERVED, *model.inputs}
    parameters, notes = [], []
    for label, x in zip(model.inputs, model.graph.parameters):
        sizes = [unique(f"{label}_dim{i}", taken) for i, n in enumerate(x._type.shape or ()) if n is None]
        parameters.append(", ".join([f"const {_c_type(x.dtype)} *{label}", *(f"int64_t {n}" for n in sizes)]))
        notes.append(f"  {label}: {_described(x, sizes)}")
    fields = []
    for label, y in zip(model.outputs, model.graph.results):
        rank = len(y._type.shape or ())
        shape = f" int64_t shape[{rank}];" if rank else ""
        fields.append(f"    /* {_described(y, '?' * rank)} */")
        fields.append(f"    struct {{ const {_c_type(y.dtype)} *data;{shape} }} {label};")
    statuses = [
        f"    {name.upper()}_{key} = {kind.error_code}, /* {text} */"
        for key, (kind, text) in _STATUSES.items()
    ]
    sharing = (
        f"A run changes these variables, and the next run sees them changed: {', '.join(model.written)}."
        " So calls from several threads take turns. Changes that were made before a failure stay."
        if model.written
        else "Any number of threads may call it at once, each with its own result."
    )
    guard = f"TAILRACE_EXPORT_{name}_H"
    listed = ",\n    ".join([*parameters, f"{name}_result *result"])
    parts = [
        _comment(
            f"`{unique(model.name, set())}`, compiled by tailrace {VERSION} for Linux on {machine}.",
            "",
            f"Link with {name}.o -lm -pthread, or with lib{name}.so. The weights are inside.",
        ),
        f"#ifndef {guard}\n#define {guard}\n\n#include <stdbool.h>\n#include <stdint.h>\n",
        '#ifdef __cplusplus\nextern "C" {\n#endif\n',
        _comment("What a run returns. The numbers are those of TensorFlow's error codes."),
        "\n".join(["enum {", *statuses, f"    {name.upper()}_OK = 0", "};\n"]),
        _comment("Arrays are dense and row-major. `?` is a size that varies: read it from `shape`."),
        "\n".join([f"typedef struct {name}_result {{", *fields]),
        "    /* Why the run failed, or the empty string. */",
        f"    char error[{MESSAGE_BYTES}];\n}} {name}_result;\n",
        _comment(
            "Runs the model on dense, row-major arrays, which it neither changes nor keeps.",
            *notes,
            "",
            f"Returns 0 and fills `result`, which must then go to {name}_free. Or else it returns a"
            " status, and `result->error` has a message. `result` need not be initialised.",
            "",
            sharing,
        ),
        f"int {name}_run(\n    {listed});\n",
        _comment("Frees the arrays of a result. It is harmless after a failed run, or a second time."),
        f"void {name}_free({name}_result *result);\n",
        _comment("Sets how many threads share a large operation. 0, the default, is one for each core."),
        f"void {name}_set_threads(int count);\n",
        _comment("Gives the variables that runs have changed, if any, their exported values again."),
        f"void {name}_reset(void);\n",
        "#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
    ]
    return "\n".join(parts)
