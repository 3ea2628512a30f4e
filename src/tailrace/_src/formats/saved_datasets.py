"""`Dataset.save` and `Dataset.load`, in TensorFlow's format.

Each save writes a new *run*: a folder of shards, which are TFRecord files with a record for each tensor of
each element. The metadata, which names the run, is replaced last. The elements' spec lies beside it, where
TensorFlow looks, and also in the run, so that a save that fails cannot pair the old run with the new spec.
"""

from __future__ import annotations

import contextlib
import functools
import glob
import os
import secrets
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import dtypes, errors, files, paths, storage, types
from tailrace._src.core.context import using
from tailrace._src.core.paths import as_path, file_errors
from tailrace._src.core.tensor import EagerTensor, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.data import elements, tfrecords
from tailrace._src.data.chunks import Stream, column_of
from tailrace._src.data.dataset import Dataset
from tailrace._src.data.interleaving import EachFile, Interleave
from tailrace._src.data.streams import Counted
from tailrace._src.formats import protos
from tailrace._src.formats.checkpoint.checkpoint import only_eagerly
from tailrace._src.formats.graphdef.read.library import MalformedError
from tailrace._src.formats.protos.tensors import read_tensor
from tailrace._src.formats.record_files import TFRecordWriter
from tailrace._src.formats.saved_model.read.structures import decode, leaves
from tailrace._src.formats.saved_model.write.structures import Unwritable, encode
from tailrace._src.formats.serialized_tensors import serialized
from tailrace._src.primitives.convert import convert
from tailrace._src.values.specs import TensorSpec

_METADATA, _SPEC = "snapshot.metadata", "dataset_spec.pb"
_VERSION = 2
_MOST_BYTES = 1 << 26


def _compression(name: str | None) -> str:
    if name in (None, "", "NONE"):
        return ""
    if name not in ("GZIP", "ZLIB"):
        message = f'The compression {name!r} is not supported. Use "GZIP" or None.'
        raise errors.UnimplementedError(None, None, message)
    return name


def _write_run(dataset: Dataset, folder: str, compression: str, shard_func: Any) -> int:
    """Return the number of elements."""
    shard_of = None
    if shard_func is not None:
        number = elements.scalar_result(dtypes.int64, "shard_func")
        shard_of = elements.traced(shard_func, "shard_func", dataset.element_spec, number)[0].begin()
    count = 0
    with contextlib.ExitStack() as closing:

        @functools.cache
        def writer(shard: int) -> TFRecordWriter:
            with file_errors(path := paths.join(folder, f"{shard:08}.shard", "00000000.snapshot")):
                files.make_parent(path)
            return closing.enter_context(TFRecordWriter(path, compression))

        for element in dataset._stage.stream():
            file = writer(0 if shard_of is None else int(shard_of(element)[0]))
            for x in element:
                file.write(serialized(x._value))
            count += 1
    return count


def save(dataset: Dataset, path: Any, compression: str | None, shard_func: Any) -> None:
    """Write a dataset's elements. Until all are written, the folder has what it had."""
    only_eagerly("Dataset.save")
    folder, kind, run = as_path(path), _compression(compression), str(secrets.randbits(63))
    if any(isinstance(leaf, elements.DatasetSpec) for leaf in elements.leaves(dataset.element_spec)):
        raise TypeError("Elements that hold datasets cannot be saved. Use `flat_map` first.")
    try:
        spec = encode(dataset.element_spec).SerializeToString()
    except Unwritable:
        spec = None
    try:
        count = _write_run(dataset, paths.join(folder, run), kind, shard_func)
        if spec is not None:
            files.write_atomically(paths.join(folder, run, _SPEC), spec)
    except BaseException:
        with contextlib.suppress(OSError):
            storage.of(folder).remove_tree(paths.join(folder, run))
        raise
    metadata = protos.SnapshotMetadataRecord(
        run_id=run,
        creation_timestamp=time.time_ns() // 1000,
        version=_VERSION,
        dtype=[type_.dtype.as_datatype_enum for type_ in elements.types_of(dataset.element_spec)],
        num_elements=count,
        finalized=True,
    )
    if spec is None:
        files.remove(paths.join(folder, _SPEC))
    else:
        files.write_atomically(paths.join(folder, _SPEC), spec)
    files.write_atomically(paths.join(folder, _METADATA), metadata.SerializeToString())


def _tensor(record: bytes, type_: TensorType) -> Tensor:
    array, dtype = read_tensor(protos.TensorProto.FromString(record))
    if dtype is not type_.dtype or not types.compatible(array.shape, type_.shape):
        raise ValueError(f"it has a {dtype.name} tensor of shape {array.shape}, which does not fit the spec")
    return EagerTensor(array, dtype)


def _column(records: Sequence[bytes], type_: TensorType) -> Tensor:
    """Decode tensors. Numbers of one shape differ only in their last bytes, and are cut out together."""
    first, size = _tensor(records[0], type_)._value, len(records[0])
    ends_in_numbers = type_.dtype.kind in "iufc" and first.size and records[0] == serialized(first)
    if ends_in_numbers and all(len(record) == size for record in records):
        table = np.frombuffer(b"".join(records), np.uint8).reshape(len(records), size)
        heads, bodies = table[:, : -first.nbytes], table[:, -first.nbytes :]
        if (heads == heads[0]).all():
            return EagerTensor(bodies.copy().view(first.dtype).reshape(-1, *first.shape), type_.dtype)
    return column_of([_tensor(record, type_) for record in records])


def _read(layout: Sequence[TensorType], name: bytes, compression: bytes) -> Stream:
    from google.protobuf.message import DecodeError

    waiting: list[bytes] = []
    for (chunk,) in tfrecords.records(name, compression):
        waiting += chunk._value.tolist()
        if whole := len(waiting) - len(waiting) % len(layout):
            try:
                columns = [_column(waiting[i : whole : len(layout)], type_) for i, type_ in enumerate(layout)]
            except (DecodeError, ValueError) as error:
                raise files.damaged(os.fsdecode(name), str(error)) from None
            del waiting[:whole]
            yield columns
    if waiting:
        raise files.damaged(os.fsdecode(name), "its last element is not whole")


def _message(kind: Any, path: str) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return kind.FromString(files.read_bytes(path, _MOST_BYTES))
    except DecodeError:
        raise files.damaged(path, "it cannot be decoded") from None


def _saved_spec(folder: str, run: str) -> Any:
    own = paths.join(run, _SPEC)
    if not files.exists(path := own if files.exists(own) else paths.join(folder, _SPEC)):
        raise errors.NotFoundError(None, None, f"There is no {path}. Pass `element_spec`.")
    try:
        spec = decode(_message(protos.StructuredValue, path))
    except MalformedError as error:
        raise files.damaged(path, str(error)) from None
    if not all(leaf is None or isinstance(leaf, TensorSpec) for leaf in leaves(spec)):
        raise files.damaged(path, "it does not describe tensors")
    return spec


def load(path: Any, element_spec: Any, compression: str | None, reader_func: Any) -> Dataset:
    """Return the dataset that was last saved in a folder."""
    with using(None):
        folder = as_path(path)
    metadata = _message(protos.SnapshotMetadataRecord, file := paths.join(folder, _METADATA))
    if not (metadata.run_id.isalnum() and metadata.finalized and metadata.dtype):
        raise files.damaged(file, "it names no finished run")
    if metadata.version != _VERSION:
        raise errors.UnimplementedError(
            None, None, f"{file} has the version {metadata.version} of the format."
        )
    run = paths.join(folder, metadata.run_id)
    spec = _saved_spec(folder, run) if element_spec is None else element_spec
    layout = elements.types_of(spec)
    if dtypes.variant.as_datatype_enum in metadata.dtype:
        message = f"{folder} has sparse or ragged tensors as TensorFlow saves them, which is not supported."
        raise errors.UnimplementedError(None, None, message)
    if [type_.dtype.as_datatype_enum for type_ in layout] != list(metadata.dtype):
        raise errors.invalid(f"The tensors that are saved in {folder} do not have the dtypes of {spec}.")
    read, settings = functools.partial(_read, layout), [convert(_compression(compression))]

    def shard(name: str) -> Dataset:
        found = files.matching(paths.join(glob.escape(name), "*.snapshot"))
        names = Dataset.from_tensor_slices(convert(list(map(os.fsencode, found)), dtypes.string))
        return Dataset(Interleave(EachFile(names._stage, read, settings), 1, 1), spec)

    # A dataset without elements has no shard.
    shards = list(map(shard, files.matching(paths.join(glob.escape(run), "*.shard")) or [run]))
    if reader_func is not None:
        loaded: Dataset = Dataset.from_tensor_slices(shards).apply(reader_func)
        return loaded
    loaded = shards[0] if len(shards) == 1 else Dataset.from_tensor_slices(shards).interleave(lambda x: x)
    return loaded._then(Counted(loaded._stage, metadata.num_elements))
