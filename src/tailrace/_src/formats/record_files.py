"""`tf.io.TFRecordWriter`, and the messages of `tf.train` that records usually hold."""

from __future__ import annotations

import zlib
from typing import Any, BinaryIO, Self

from tailrace._src.core import dtypes, errors, files, forking
from tailrace._src.core.compression import WINDOW_BITS
from tailrace._src.core.paths import as_path, file_errors
from tailrace._src.data.dataset import Dataset
from tailrace._src.data.tfrecords import framed
from tailrace._src.formats import protos
from tailrace._src.values.specs import TensorSpec

# By their numbers in TensorFlow 1's `TFRecordCompressionType`.
_COMPRESSIONS = ("", "ZLIB", "GZIP")
_TEXT = TensorSpec((), dtypes.string)


class TFRecordOptions:
    """How a file of records is compressed. The sizes of buffers and `flush_mode` are only hints."""

    def __init__(
        self,
        compression_type: Any = None,
        flush_mode: int | None = None,
        input_buffer_size: int | None = None,
        output_buffer_size: int | None = None,
        window_bits: int | None = None,
        compression_level: int | None = None,
        compression_method: int | None = None,
        mem_level: int | None = None,
        compression_strategy: int | None = None,
    ) -> None:
        self.get_compression_type_string(compression_type)
        self.compression_type, self.flush_mode = compression_type, flush_mode
        self.input_buffer_size, self.output_buffer_size = input_buffer_size, output_buffer_size
        self.window_bits, self.compression_level = window_bits, compression_level
        self.compression_method, self.mem_level = compression_method, mem_level
        self.compression_strategy = compression_strategy

    @classmethod
    def get_compression_type_string(cls, options: Any) -> str:
        """Return "", "GZIP" or "ZLIB" for options, a name or None."""
        if isinstance(options, TFRecordOptions):
            options = options.compression_type
        if type(options) is int and 0 <= options < len(_COMPRESSIONS):
            return _COMPRESSIONS[options]
        if options and options not in _COMPRESSIONS:
            raise ValueError(f'Not a valid compression_type: "{options}". Use "", "GZIP" or "ZLIB".')
        return options or ""

    def _compressor(self) -> Any:
        if not (name := self.get_compression_type_string(self)):
            return None
        given: dict[str, Any] = {
            "level": self.compression_level,
            "method": self.compression_method,
            "wbits": self.window_bits or WINDOW_BITS[name],
            "memLevel": self.mem_level or 9,
            "strategy": self.compression_strategy,
        }
        try:
            return zlib.compressobj(**{key: value for key, value in given.items() if value is not None})
        except (ValueError, zlib.error) as error:
            raise errors.invalid(f"These options of compression are not valid: {error}") from None


class TFRecordWriter:
    """Writes records to a new file, which grows in place. A compressed one is whole once it is closed."""

    _file: BinaryIO | None = None

    def __init__(self, path: Any, options: Any = None) -> None:
        options = options if isinstance(options, TFRecordOptions) else TFRecordOptions(options)
        self._path, self._compressor, self._lock = as_path(path), options._compressor(), forking.lock()
        self._file = files.open_file(self._path, "wb")

    def _open_file(self) -> BinaryIO:
        if self._file is None:
            raise errors.FailedPreconditionError(None, None, "Writer is closed.")
        return self._file

    def write(self, record: Any) -> None:
        """Add a record: bytes, or text as UTF-8."""
        if type(record) is not bytes:
            if not isinstance(record, (str, bytes, bytearray)):
                raise TypeError(
                    f"A record is bytes, not {record!r:.80}. Call SerializeToString() or numpy()."
                )
            record = record.encode() if isinstance(record, str) else bytes(record)
        data = framed(record)
        try:
            with self._lock:
                self._open_file().write(self._compressor.compress(data) if self._compressor else data)
        except OSError:
            # Entering this for each record would double the time of a short one.
            with file_errors(self._path):
                raise

    def flush(self) -> None:
        """Let readers see the records so far."""
        with self._lock, file_errors(self._path):
            file = self._open_file()
            if self._compressor:
                file.write(self._compressor.flush(zlib.Z_SYNC_FLUSH))
            file.flush()

    def close(self) -> None:
        """Finish the file."""
        if self._file is not None:
            with self._lock, file_errors(self._path), self._open_file() as file:
                self._file = None
                if self._compressor:
                    file.write(self._compressor.flush())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()


class DatasetWriter:
    """Writes a dataset of strings as a file of records."""

    def __init__(self, filename: Any, compression_type: Any = None) -> None:
        self._filename, self._options = filename, TFRecordOptions(compression_type)

    def write(self, dataset: Dataset) -> None:
        """Replace the file by one with a record for each element."""
        if not isinstance(dataset, Dataset) or not _TEXT.is_compatible_with(dataset.element_spec):
            raise TypeError(f"`dataset` must be a dataset of scalar strings, not {dataset!r:.200}.")
        records = dataset.as_numpy_iterator()
        with files.temporary(path := as_path(self._filename)) as draft:
            with TFRecordWriter(draft, self._options) as writer:
                for record in records:
                    writer.write(record)
            files.replace(draft, path)


def __getattr__(name: str) -> Any:
    """The classes of messages are built when they are first used."""
    if name not in EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(protos, name)


EXPORTS = {
    "BytesList": "train.BytesList",
    "DatasetWriter": "data.experimental.TFRecordWriter",
    "Example": "train.Example",
    "Feature": "train.Feature",
    "FeatureList": "train.FeatureList",
    "FeatureLists": "train.FeatureLists",
    "Features": "train.Features",
    "FloatList": "train.FloatList",
    "Int64List": "train.Int64List",
    "SequenceExample": "train.SequenceExample",
    "TFRecordOptions": "io.TFRecordOptions",
    "TFRecordWriter": "io.TFRecordWriter",
}
