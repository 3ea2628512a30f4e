"""`tf.strings`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.strings import as_string as as_string
    from tailrace._src.api.strings_encodings import bytes_split as bytes_split
    from tailrace._src.api.strings import format_ as format
    from tailrace._src.api.strings import join as join
    from tailrace._src.api.strings import length as length
    from tailrace._src.api.strings import lower as lower
    from tailrace._src.api.strings import reduce_join as reduce_join
    from tailrace._src.api.strings import regex_full_match as regex_full_match
    from tailrace._src.api.strings import regex_replace as regex_replace
    from tailrace._src.api.strings import split as split
    from tailrace._src.api.strings import strip as strip
    from tailrace._src.api.strings import substr as substr
    from tailrace._src.api.strings import to_number as to_number
    from tailrace._src.api.strings_encodings import unicode_decode as unicode_decode
    from tailrace._src.api.strings_encodings import unicode_split as unicode_split
    from tailrace._src.api.strings import upper as upper

__all__ = [
    "as_string",
    "bytes_split",
    "format",
    "join",
    "length",
    "lower",
    "reduce_join",
    "regex_full_match",
    "regex_replace",
    "split",
    "strip",
    "substr",
    "to_number",
    "unicode_decode",
    "unicode_split",
    "upper",
]

_public.install(globals(), {
    "as_string": "api.strings:as_string",
    "bytes_split": "api.strings_encodings:bytes_split",
    "format": "api.strings:format_",
    "join": "api.strings:join",
    "length": "api.strings:length",
    "lower": "api.strings:lower",
    "reduce_join": "api.strings:reduce_join",
    "regex_full_match": "api.strings:regex_full_match",
    "regex_replace": "api.strings:regex_replace",
    "split": "api.strings:split",
    "strip": "api.strings:strip",
    "substr": "api.strings:substr",
    "to_number": "api.strings:to_number",
    "unicode_decode": "api.strings_encodings:unicode_decode",
    "unicode_split": "api.strings_encodings:unicode_split",
    "upper": "api.strings:upper",
})
