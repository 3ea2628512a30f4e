"""The sorted table of byte strings that is a checkpoint's index. The layout is LevelDB's.

Blocks of rows come first, then a block that says where they are, then a footer that says where that is.
A row omits the part of its key that it shares with the row before. Each block ends in a checksum.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping

from tailrace._src.core.checksums import masked_crc

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER = 48
_TRAILER = 5
_BLOCK_BYTES = 256 << 10
# Shared prefixes let a small file describe keys of any total length.
_KEY_BYTES = 1 << 28


class Damage(Exception):
    """The bytes do not have the layout that they should."""


def varint(number: int) -> bytes:
    """Encode a number in groups of seven bits, lowest first."""
    groups = bytearray()
    while number > 0x7F:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    groups.append(number)
    return bytes(groups)


def read_varints(data: bytes, at: int, count: int) -> tuple[list[int], int]:
    """Decode `count` numbers. Return them and the position after the last."""
    numbers = []
    try:
        for _ in range(count):
            number = shift = 0
            while (byte := data[at]) & 0x80:
                number |= (byte & 0x7F) << shift
                shift += 7
                at += 1
                if shift > 63:
                    raise Damage("a number is too long")
            numbers.append(number | byte << shift)
            at += 1
    except IndexError:
        raise Damage("it ends in the middle of a number") from None
    return numbers, at


def _append_block(out: bytearray, rows: list[tuple[bytes, bytes]]) -> bytes:
    """Write a block in which every key is whole. Return its position and size, encoded."""
    block, starts = bytearray(), []
    for key, value in rows:
        starts.append(len(block))
        block += b"\0" + varint(len(key)) + varint(len(value)) + key + value
    starts = starts or [0]
    block += struct.pack(f"<{len(starts) + 1}I", *starts, len(starts))
    handle = varint(len(out)) + varint(len(block))
    # The zero says that the block is not compressed.
    checked = bytes(block) + b"\0"
    out += checked + struct.pack("<I", masked_crc(checked))
    return handle


def encode(table: Mapping[bytes, bytes]) -> bytes:
    """Return the bytes of a table."""
    out, index, rows, size = bytearray(), [], [], 0
    for count, key in enumerate(sorted(table), 1):
        rows.append((key, table[key]))
        size += len(key) + len(table[key])
        if size >= _BLOCK_BYTES or count == len(table):
            index.append((key, _append_block(out, rows)))
            rows, size = [], 0
    handles = _append_block(out, []) + _append_block(out, index)
    return bytes(out) + handles.ljust(_FOOTER - len(_MAGIC), b"\0") + _MAGIC


def _rows(data: bytes, start: int, size: int) -> Iterator[tuple[bytes, bytes]]:
    end = start + size
    if size < 4 or end + _TRAILER > len(data) - _FOOTER:
        raise Damage("a block lies outside the file")
    if masked_crc(data[start : end + 1]) != int.from_bytes(data[end + 1 : end + _TRAILER], "little"):
        raise Damage("a block's checksum does not match")
    if data[end]:
        raise Damage("a block is compressed, which a checkpoint's never is")
    end -= 4 + 4 * int.from_bytes(data[end - 4 : end], "little")
    at, key, budget = start, b"", _KEY_BYTES
    while at < end:
        (shared, own, length), at = read_varints(data, at, 3)
        if shared > len(key) or (budget := budget - shared) < 0:
            raise Damage("a key has an impossible length")
        key = key[:shared] + data[at : at + own]
        at += own + length
        yield key, data[at - length : at]
    if at != end:
        raise Damage("a row runs past the end of its block")


def decode(data: bytes) -> dict[bytes, bytes]:
    """Return the rows of a table, or raise `Damage`."""
    if len(data) < _FOOTER or not data.endswith(_MAGIC):
        raise Damage("it is cut short, or is not a checkpoint's index")
    table, done, budget = {}, 0, _KEY_BYTES
    # The footer first names a block of metadata, which a checkpoint leaves empty.
    (_, _, index_start, index_size), _ = read_varints(data, len(data) - _FOOTER, 4)
    for _, handle in _rows(data, index_start, index_size):
        (start, size), _ = read_varints(handle, 0, 2)
        if start < done:
            raise Damage("its blocks overlap")
        done = start + size
        for key, value in _rows(data, start, size):
            if (budget := budget - len(key)) < 0:
                raise Damage("its keys are too long")
            table[key] = value
    return table
