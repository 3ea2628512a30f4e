"""`tf.export`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.formats.export.public import to_c as to_c
    from tailrace._src.formats.export.public import to_onnx as to_onnx
    from tailrace._src.formats.export.stablehlo import to_stablehlo as to_stablehlo

_public.install(globals(), {
    "to_c": "formats.export.public:to_c",
    "to_onnx": "formats.export.public:to_onnx",
    "to_stablehlo": "formats.export.stablehlo:to_stablehlo",
})
