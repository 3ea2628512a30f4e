"""TensorFlow's tensor bundle: named arrays in `PREFIX.data-*`, and where each is in `PREFIX.index`."""

from __future__ import annotations

import contextlib
import glob
import math
import os
import struct
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO

import numpy as np

from tailrace._src.core import dtypes, errors, files, forking
from tailrace._src.core.checksums import masked_crc
from tailrace._src.core.dtypes import DType
from tailrace._src.core.paths import file_errors
from tailrace._src.core.tensor import Array
from tailrace._src.formats import locks, protos
from tailrace._src.formats.bundle import sorted_table
from tailrace._src.formats.bundle.slice_keys import slice_key
from tailrace._src.formats.bundle.sorted_table import Damage, read_varints, varint
from tailrace._src.formats.protos.tensors import MAX_RANK, shape_proto

_INDEX_BYTES = 1 << 28
# NumPy refuses a shape whose size in bytes would overflow, even if one axis is empty.
_MOST_ELEMENTS = 2**58
# A reader opens this many data files at once, so that it can still read them if they are deleted.
_KEPT_OPEN = 16


def _shard(prefix: str, number: int, count: int) -> str:
    return f"{prefix}.data-{number:05}-of-{count:05}"


def _shards(prefix: str) -> list[str]:
    return files.matching(glob.escape(prefix) + ".data-" + "[0-9]" * 5 + "-of-" + "[0-9]" * 5)


def _raw(array: Array) -> Array:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def _checked_lengths(lengths: list[int]) -> bytes:
    """The form in which the lengths of strings enter checksums."""
    return b"".join(struct.pack("<I" if n < 2**32 else "<Q", n) for n in lengths)


def _write_array(file: BinaryIO, array: Array) -> Any:
    dtype, start = dtypes.as_dtype(array.dtype), file.tell()
    if dtype is dtypes.string:
        lengths = [len(item) for item in array.flat]
        checked = _checked_lengths(lengths)
        rest = b"".join([struct.pack("<I", masked_crc(checked)), *array.flat])
        file.writelines([b"".join(map(varint, lengths)), rest])
        crc = masked_crc(checked, rest)
    else:
        raw = _raw(array.astype(dtype.numpy, copy=False))
        file.write(raw.data)
        crc = masked_crc(raw)
    shape, size = shape_proto(array.shape), file.tell() - start
    return protos.BundleEntryProto(
        dtype=dtype.as_datatype_enum, shape=shape, offset=start, size=size, crc32c=crc
    )


def write_bundle(prefix: str, arrays: Iterable[tuple[str, Array]]) -> None:
    """Write named arrays. Whenever the process dies, `prefix` has the old bundle or the new one, whole."""
    with locks.sole_writer(prefix + ".index") as is_alone:
        if is_alone:
            files.remove_leftovers(_shard(prefix, 0, 1))
            files.remove_leftovers(prefix + ".index")
        _write_bundle(prefix, arrays)


def _write_bundle(prefix: str, arrays: Iterable[tuple[str, Array]]) -> None:
    table: dict[bytes, bytes] = {}
    data = _shard(prefix, 0, 1)

    def publish(source: str, count: int) -> None:
        files.replace(source, _shard(prefix, 0, count))
        header = protos.BundleHeaderProto(num_shards=count, version={"producer": 1}).SerializeToString()
        files.write_atomically(prefix + ".index", sorted_table.encode({b"": header, **table}))

    with files.temporary(data) as written:
        with files.synced(written) as file:
            for key, array in arrays:
                table[key.encode()] = _write_array(file, array).SerializeToString()
        # Two files cannot be replaced in one step. But the index picks the data file's name, by its count
        # of shards, so the new bundle first goes live under a name that the old index does not use.
        if files.exists(prefix + ".index") and _shard_count(prefix) == 1:
            with files.temporary(data) as twin:
                files.duplicate(written, twin)
                publish(twin, 2)
        publish(written, 1)
        for path in _shards(prefix):
            if os.path.basename(path) != os.path.basename(data):
                files.remove(path)


def _shard_count(prefix: str) -> int | None:
    try:
        return BundleReader(prefix).shard_count
    except errors.OpError:
        return None


def delete_bundle(prefix: str) -> None:
    """Remove a bundle's files. The index goes first, so that what remains is never taken for a bundle."""
    if not files.is_folder(os.path.dirname(prefix) or "."):
        return
    with locks.sole_writer(prefix + ".index"):
        for path in [prefix + ".index", *_shards(prefix)]:
            files.remove(path)


def _close(opened: dict[int, BinaryIO]) -> None:
    for file in opened.values():
        file.close()
    opened.clear()


class BundleReader:
    """Reads a bundle's arrays by name. A missing file or name is NotFoundError, and damage DataLossError."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self._index = prefix + ".index"
        self._lock = forking.lock()
        self._open: dict[int, BinaryIO] = {}
        # By shard, the keys read so far and their total size. Overlapping entries could fill the memory.
        self._seen: dict[int, tuple[set[bytes], int]] = {}
        weakref.finalize(self, _close, self._open)
        while not self._open_files():
            self.close()

    def _open_files(self) -> bool:
        """Read the index and open the data. Return whether they belong together."""
        if not files.exists(self._index):
            message = f"Failed to find any matching files for {self.prefix}: there is no {self._index}."
            raise errors.NotFoundError(None, None, message)
        with files.open_regular(self._index) as index:
            self._read_index(index)
            for number in range(min(self.shard_count, _KEPT_OPEN)):
                with contextlib.suppress(errors.OpError):
                    self._open[number] = files.open_regular(_shard(self.prefix, number, self.shard_count))
            # A writer never touches the data of the index that is in place.
            return files.is_current(index)

    def _read_index(self, index: BinaryIO) -> None:
        with self._blaming(self._index):
            self._table = sorted_table.decode(files.read_all(index, _INDEX_BYTES))
            header = protos.BundleHeaderProto.FromString(self._table.pop(b"", b""))
            if header.num_shards < 1:
                raise Damage("it has no header")
            # The parts of a partitioned tensor have keys that start with a zero.
            self._names = [key.decode() for key in self._table if key[0]]
        if header.endianness or header.version.min_consumer > 1:
            message = f"{self._index} is big-endian, or has a newer version of the format than 1."
            raise errors.UnimplementedError(None, None, message)
        self.shard_count: int = header.num_shards

    @contextlib.contextmanager
    def _blaming(self, path: str) -> Iterator[None]:
        from google.protobuf.message import DecodeError

        try:
            with file_errors(path):
                yield
        except Damage as error:
            raise files.damaged(path, str(error)) from None
        except (DecodeError, UnicodeDecodeError):
            raise files.damaged(path, "an entry cannot be decoded") from None

    def close(self) -> None:
        """Close the files now. Each later read opens the one that is then at its path."""
        with self._lock:
            _close(self._open)

    def keys(self) -> list[str]:
        """Return the names, sorted."""
        return list(self._names)

    def __contains__(self, name: str) -> bool:
        return name.encode() in self._table

    def _entry(self, key: bytes, name: str) -> tuple[Any, tuple[int, ...]]:
        if key not in self._table:
            raise errors.NotFoundError(None, None, f"Key {name} not found in checkpoint {self.prefix}")
        with self._blaming(self._index):
            entry = protos.BundleEntryProto.FromString(self._table[key])
            shape = tuple(dim.size for dim in entry.shape.dim)
            too_large = len(shape) > MAX_RANK or math.prod(n or 1 for n in shape) >= _MOST_ELEMENTS
            if entry.shape.unknown_rank or too_large or any(n < 0 for n in shape):
                raise Damage(f"{name!r} has an impossible shape")
        return entry, shape

    def describe(self, name: str) -> tuple[DType, tuple[int, ...]]:
        """Return the type and shape of an array, without reading it."""
        entry, shape = self._entry(name.encode(), name)
        try:
            return dtypes.as_dtype(entry.dtype), shape
        except TypeError:
            message = f"{name!r} in {self.prefix} has the unsupported element type number {entry.dtype}."
            raise errors.UnimplementedError(None, None, message) from None

    def read(self, name: str) -> Array:
        """Return a new array, after checking its checksum. Strings are an object array of bytes."""
        dtype, shape = self.describe(name)
        if dtype.kind == "o":
            message = f"{name!r} in {self.prefix} is a {dtype.name}, which cannot be read as an array."
            raise errors.UnimplementedError(None, None, message)
        slices = self._entry(name.encode(), name)[0].slices
        return self._joined(name, dtype, shape, slices) if slices else self._array(name.encode(), name, dtype)

    def _joined(self, name: str, dtype: DType, shape: tuple[int, ...], slices: Iterable[Any]) -> Array:
        """Put together a tensor that was saved in parts."""
        parts: dict[bytes, tuple[tuple[slice, ...], Array]] = {}
        problem = files.damaged(self._index, f"the parts of {name!r} do not fit its shape")
        for part in slices:
            extents = [(e.start, e.length if e.HasField("length") else -1) for e in part.extent]
            key = slice_key(name, extents)
            if len(extents) != len(shape) or key in parts:
                raise problem
            region = tuple(
                slice(start, n if size < 0 else start + size) for (start, size), n in zip(extents, shape)
            )
            array = self._array(key, name, dtype)
            parts[key] = region, array
            if array.shape != tuple(len(range(n)[s]) for s, n in zip(region, shape)):
                raise problem
        if sum(array.size for _, array in parts.values()) != math.prod(shape):
            raise problem
        whole, filled = np.empty(shape, dtype.numpy), np.zeros(shape, bool)
        for region, array in parts.values():
            whole[region] = array if shape else array.item()
            filled[region] = True
        if not filled.all():
            raise problem
        return whole

    def _array(self, key: bytes, name: str, dtype: DType) -> Array:
        entry, shape = self._entry(key, name)
        count, is_text = math.prod(shape), dtype is dtypes.string
        fits = entry.size >= count + 4 if is_text else entry.size == count * dtype.size
        if not fits or entry.offset < 0 or not 0 <= entry.shard_id < self.shard_count:
            raise files.damaged(self._index, f"the size or position of {name!r} is impossible")
        path = _shard(self.prefix, entry.shard_id, self.shard_count)
        with self._blaming(path), self._data(key, name, entry, path) as file:
            if is_text:
                array, crc = _read_strings(file.read(entry.size), count)
            else:
                array = np.empty(shape, dtype.numpy)
                file.readinto(_raw(array).data)  # type: ignore[attr-defined]
                crc = masked_crc(_raw(array))
            if crc != entry.crc32c:
                raise Damage(f"the checksum of {name!r} does not match")
        if dtype is dtypes.bool_:
            # Compiled code takes a boolean to be 0 or 1.
            np.minimum(_raw(array), 1, out=_raw(array))
        return array.reshape(shape) if is_text else array

    @contextlib.contextmanager
    def _data(self, key: bytes, name: str, entry: Any, path: str) -> Iterator[BinaryIO]:
        """Give the data file at an entry's position, once it is known to be long enough."""
        with self._lock, contextlib.ExitStack() as stack:
            file = self._open.get(entry.shard_id) or stack.enter_context(files.open_regular(path))
            size = files.size_of(file)
            if entry.offset + entry.size > size:
                raise Damage(f"it is cut short: it has {size:,} bytes, and {name!r} ends beyond them")
            keys, total = self._seen.get(entry.shard_id, (set(), 0))
            if key not in keys and (total := total + entry.size) > size:
                raise Damage("its tensors overlap")
            keys.add(key)
            self._seen[entry.shard_id] = keys, total
            file.seek(entry.offset)
            try:
                yield file
            except MemoryError:
                raise errors.exhausted(f"{name!r} in {path} needs {entry.size:,} bytes of memory.") from None


def _read_strings(data: bytes, count: int) -> tuple[Array, int]:
    lengths, start = read_varints(data, 0, count)
    at = start + 4
    if at + sum(lengths) != len(data):
        raise Damage("the lengths of some strings are wrong")
    array = np.empty(count, object)
    for i, length in enumerate(lengths):
        array[i] = data[at : at + length]
        at += length
    return array, masked_crc(_checked_lengths(lengths), data[start:])
