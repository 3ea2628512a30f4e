"""TFRecord files. A record is its length, that length's checksum, its bytes, and their checksum."""

from __future__ import annotations

import functools
import os
import struct
from collections.abc import Sequence

import numpy as np

from tailrace._src.core import dtypes, errors
from tailrace._src.core.checksums import masked_crc, masked_crcs
from tailrace._src.core.compression import reading
from tailrace._src.core.tensor import EagerTensor
from tailrace._src.data.chunks import Stream, gathered, merged
from tailrace._src.primitives.strings.kernels import objects

# No protocol buffer is larger.
MOST_RECORD_BYTES = 2**31
_HEADER, _CHECKSUM = struct.Struct("<QI"), struct.Struct("<I")
_LENGTH_BYTES = 8
_READ_BYTES, _MOST_READ_BYTES, _RECORDS_PER_READ = 2**18, 2**21, 16
# Damage loses all that one read inflates, so no more is asked for than the record at hand needs, or this.
_INFLATED_BYTES = 2**15
# Records have few distinct lengths, so checked headers are remembered, up to this many.
_MOST_HEADERS = 2**12
_MAGIC = {b"\x1f\x8b": "GZIP", b"\x78\x01": "ZLIB", b"\x78\x9c": "ZLIB", b"\x78\xda": "ZLIB"}


@functools.lru_cache(_MOST_HEADERS)
def _header(size: int) -> bytes:
    if size > MOST_RECORD_BYTES:
        raise errors.invalid(f"A record has at most {MOST_RECORD_BYTES:,} bytes, not {size:,}.")
    return _HEADER.pack(size, masked_crc(size.to_bytes(_LENGTH_BYTES, "little")))


def framed(record: bytes) -> bytes:
    """Return a record as a file has it."""
    return b"".join((_header(len(record)), record, _CHECKSUM.pack(masked_crc(record))))


def _fault_of(header: bytes, offset: int) -> str | None:
    length, checksum = _HEADER.unpack(header)
    if checksum != masked_crc(header[:_LENGTH_BYTES]):
        if offset:
            return f"corrupted record at {offset}"
        if kind := _MAGIC.get(header[:2]):
            return f"corrupted record at 0. The file looks compressed: pass compression_type={kind!r}"
        return "corrupted record at 0. Is it a TFRecord file?"
    if length > MOST_RECORD_BYTES:
        return f"the record at {offset} has {length:,} bytes, and the limit is {MOST_RECORD_BYTES:,}"
    return None


def _intact(found: Sequence[bytes], checksums: Sequence[bytes]) -> int:
    """Return how many records come before the first that is damaged."""
    differ = masked_crcs(found) != np.frombuffer(b"".join(checksums), "<u4")
    return int(differ.argmax()) if differ.any() else len(found)


def records(name: bytes, compression: bytes) -> Stream:
    """Give the records of a file, in chunks, up to its first fault."""
    return gathered(_records(name, compression), merged) if compression else _records(name, compression)


def _records(name: bytes, compression: bytes) -> Stream:
    header_bytes, checksum_bytes = _HEADER.size, _CHECKSUM.size
    lengths: dict[bytes, int] = {}
    # The block starts with a record, at this offset in the file.
    block, offset, needed, fault = b"", 0, 0, None
    wanted = _INFLATED_BYTES if compression else _READ_BYTES
    with reading(name, compression) as file:
        while fault is None and (more := file.read(needed) if needed > wanted else file.read1(wanted)):
            block += more
            found, checksums, at, size, needed = [], [], 0, len(block), 0
            while (start := at + header_bytes) <= size:
                if (length := lengths.get(header := block[at:start])) is None:
                    if fault := _fault_of(header, offset + at):
                        break
                    if len(lengths) == _MOST_HEADERS:
                        lengths.clear()
                    length = lengths[header] = _HEADER.unpack(header)[0]
                end = start + length
                if end + checksum_bytes > size:
                    needed = end + checksum_bytes - size
                    break
                at = end + checksum_bytes
                found.append(block[start:end])
                checksums.append(block[end:at])
            if (count := _intact(found, checksums)) < len(found):
                del found[count:]
                before = sum(map(len, found)) + count * (header_bytes + checksum_bytes)
                fault = f"corrupted record at {offset + before}"
            block, offset = block[at:], offset + at
            if found and not compression:
                wanted = min(max(_READ_BYTES, _RECORDS_PER_READ * len(found[-1])), _MOST_READ_BYTES)
            if found:
                yield [EagerTensor(objects(found, [count]), dtypes.string)]
    if fault or block:
        raise errors.DataLossError(
            None, None, f"{os.fsdecode(name)}; {fault or f'truncated record at {offset}'}"
        )
