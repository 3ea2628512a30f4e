"""A checksum inside saved_model.pb, which tells damage from a deliberate change.

The format has no field for one. A new field would not do either: tools that edit the message keep fields
that they do not know, so their result would look damaged. But a parser keeps only the last value of a field
that occurs several times. So the seal is made of earlier values of `saved_model_schema_version`. Every
reader skips it, and whatever writes the message again drops it.
"""

from __future__ import annotations

from tailrace._src.core.checksums import crc32c
from tailrace._src.formats.bundle.sorted_table import varint

# The one version of the format that there has been.
SCHEMA_VERSION = 1


def _as_version(value: int) -> bytes:
    return b"\x08" + varint(value)


def _checksum(message: bytes) -> bytes:
    # The high bit gives every checksum one length.
    return _as_version(1 << 32 | crc32c(message))


# It stands at both ends, so that damage to one of them does not hide that there was a seal.
_MARK = _as_version(int.from_bytes(b"tailrace"))
_END = _MARK + _as_version(SCHEMA_VERSION)


def sealed(message: bytes) -> bytes:
    """Return the file for a serialised SavedModel."""
    return b"".join([_MARK, message, _checksum(message), _END])


def has_seal(contents: bytes) -> bool:
    """Whether tailrace was the last to write a file."""
    return contents.startswith(_MARK) or contents.endswith(_END)


def is_intact(contents: bytes) -> bool:
    """Whether a file with a seal is as it was written."""
    message = contents[len(_MARK) : -len(_checksum(b"") + _END)]
    return contents.startswith(_MARK) and contents.endswith(_checksum(message) + _END)
