"""`tf.strings`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.api.strings.text import as_string as as_string
    from tailrace._src.api.ragged.strings import bytes_split as bytes_split
    from tailrace._src.api.strings.text import format_ as _format; format = _format
    from tailrace._src.api.strings.text import join as join
    from tailrace._src.api.strings.text import length as length
    from tailrace._src.api.strings.text import lower as lower
    from tailrace._src.api.ragged.strings import ngrams as ngrams
    from tailrace._src.api.strings.text import reduce_join as reduce_join
    from tailrace._src.api.strings.text import regex_full_match as regex_full_match
    from tailrace._src.api.strings.text import regex_replace as regex_replace
    from tailrace._src.api.ragged.strings import split as split
    from tailrace._src.api.strings.text import strip as strip
    from tailrace._src.api.strings.text import substr as substr
    from tailrace._src.api.strings.hashing import to_hash_bucket as to_hash_bucket
    from tailrace._src.api.strings.hashing import to_hash_bucket_fast as to_hash_bucket_fast
    from tailrace._src.api.strings.hashing import to_hash_bucket_strong as to_hash_bucket_strong
    from tailrace._src.api.strings.text import to_number as to_number
    from tailrace._src.api.ragged.strings import unicode_decode as unicode_decode
    from tailrace._src.api.ragged.strings import unicode_decode_with_offsets as unicode_decode_with_offsets
    from tailrace._src.api.ragged.strings import unicode_encode as unicode_encode
    from tailrace._src.api.strings.scripts import unicode_script as unicode_script
    from tailrace._src.api.ragged.strings import unicode_split as unicode_split
    from tailrace._src.api.ragged.strings import unicode_split_with_offsets as unicode_split_with_offsets
    from tailrace._src.api.ragged.strings import unicode_transcode as unicode_transcode
    from tailrace._src.api.strings.segments import unsorted_segment_join as unsorted_segment_join
    from tailrace._src.api.strings.text import upper as upper

_public.install(globals(), {
    "as_string": "api.strings.text:as_string",
    "bytes_split": "api.ragged.strings:bytes_split",
    "format": "api.strings.text:format_",
    "join": "api.strings.text:join",
    "length": "api.strings.text:length",
    "lower": "api.strings.text:lower",
    "ngrams": "api.ragged.strings:ngrams",
    "reduce_join": "api.strings.text:reduce_join",
    "regex_full_match": "api.strings.text:regex_full_match",
    "regex_replace": "api.strings.text:regex_replace",
    "split": "api.ragged.strings:split",
    "strip": "api.strings.text:strip",
    "substr": "api.strings.text:substr",
    "to_hash_bucket": "api.strings.hashing:to_hash_bucket",
    "to_hash_bucket_fast": "api.strings.hashing:to_hash_bucket_fast",
    "to_hash_bucket_strong": "api.strings.hashing:to_hash_bucket_strong",
    "to_number": "api.strings.text:to_number",
    "unicode_decode": "api.ragged.strings:unicode_decode",
    "unicode_decode_with_offsets": "api.ragged.strings:unicode_decode_with_offsets",
    "unicode_encode": "api.ragged.strings:unicode_encode",
    "unicode_script": "api.strings.scripts:unicode_script",
    "unicode_split": "api.ragged.strings:unicode_split",
    "unicode_split_with_offsets": "api.ragged.strings:unicode_split_with_offsets",
    "unicode_transcode": "api.ragged.strings:unicode_transcode",
    "unsorted_segment_join": "api.strings.segments:unsorted_segment_join",
    "upper": "api.strings.text:upper",
})
