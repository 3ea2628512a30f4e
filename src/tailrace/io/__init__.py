"""`tf.io`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.strings.encodings import decode_raw as decode_raw
    from tailrace.io import gfile as gfile
    from tailrace._src.formats.file_ops import matching_files as matching_files
    from tailrace._src.formats.file_ops import read_file as read_file
    from tailrace._src.formats.file_ops import write_file as write_file

_public.install(globals(), {
    "decode_raw": "api.strings.encodings:decode_raw",
    "gfile": "",
    "matching_files": "formats.file_ops:matching_files",
    "read_file": "formats.file_ops:read_file",
    "write_file": "formats.file_ops:write_file",
})
