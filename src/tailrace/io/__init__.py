"""`tf.io`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.image.files import decode_and_crop_jpeg as decode_and_crop_jpeg
    from tailrace._src.api.image.files import decode_bmp as decode_bmp
    from tailrace._src.api.strings.csv import decode_csv as decode_csv
    from tailrace._src.api.image.files import decode_gif as decode_gif
    from tailrace._src.api.image.files import decode_image as decode_image
    from tailrace._src.api.image.files import decode_jpeg as decode_jpeg
    from tailrace._src.api.image.files import decode_png as decode_png
    from tailrace._src.api.strings.encodings import decode_raw as decode_raw
    from tailrace._src.api.image.files import decode_webp as decode_webp
    from tailrace._src.api.image.files import encode_jpeg as encode_jpeg
    from tailrace._src.api.image.files import encode_png as encode_png
    from tailrace._src.api.image.files import extract_jpeg_shape as extract_jpeg_shape
    from tailrace.io import gfile as gfile
    from tailrace._src.api.image.files import is_jpeg as is_jpeg
    from tailrace._src.formats.file_ops import matching_files as matching_files
    from tailrace._src.formats.file_ops import read_file as read_file
    from tailrace._src.formats.file_ops import write_file as write_file

_public.install(globals(), {
    "decode_and_crop_jpeg": "api.image.files:decode_and_crop_jpeg",
    "decode_bmp": "api.image.files:decode_bmp",
    "decode_csv": "api.strings.csv:decode_csv",
    "decode_gif": "api.image.files:decode_gif",
    "decode_image": "api.image.files:decode_image",
    "decode_jpeg": "api.image.files:decode_jpeg",
    "decode_png": "api.image.files:decode_png",
    "decode_raw": "api.strings.encodings:decode_raw",
    "decode_webp": "api.image.files:decode_webp",
    "encode_jpeg": "api.image.files:encode_jpeg",
    "encode_png": "api.image.files:encode_png",
    "extract_jpeg_shape": "api.image.files:extract_jpeg_shape",
    "gfile": "",
    "is_jpeg": "api.image.files:is_jpeg",
    "matching_files": "formats.file_ops:matching_files",
    "read_file": "formats.file_ops:read_file",
    "write_file": "formats.file_ops:write_file",
})
