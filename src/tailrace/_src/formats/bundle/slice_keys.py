"""The keys under which a bundle stores the parts of a partitioned tensor.

They use a code that sorts as the numbers and strings in it do.
"""

from __future__ import annotations

from collections.abc import Sequence


def _unsigned(number: int) -> bytes:
    size = (number.bit_length() + 7) // 8
    return bytes([size]) + number.to_bytes(size, "big")


def _signed(number: int) -> bytes:
    """Two's complement, with as many leading bits flipped as there are bytes."""
    size = (~number if number < 0 else number).bit_length() // 7 + 1
    flipped = ((1 << size) - 1) << 7 * size
    return (number % (1 << 8 * size) ^ flipped).to_bytes(size, "big")


def slice_key(name: str, extents: Sequence[tuple[int, int]]) -> bytes:
    """Return the key of the part that has a start and a length on each axis. A length of -1 means all."""
    text = name.encode().replace(b"\0", b"\0\xff") + b"\0\1"
    return _unsigned(0) + text + _unsigned(len(extents)) + b"".join(_signed(n) for e in extents for n in e)
