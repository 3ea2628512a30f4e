"""`tf.compat`'s conversions of text, and the logging functions that scripts open with."""

from __future__ import annotations

import logging
import numbers
import os
from typing import Any

from tailrace._src.api.config import get_logger

DEBUG, INFO, WARN, ERROR, FATAL = logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.FATAL
# NumPy's scalars are registered with these.
integral_types, real_types, complex_types = (numbers.Integral,), (numbers.Real,), (numbers.Complex,)
bytes_or_text_types = (bytes, str)


def _check_text(value: Any) -> None:
    if not isinstance(value, (str, bytes, bytearray)):
        raise TypeError(f"Expected binary or unicode string, got {value!r}")


def as_bytes(bytes_or_text: str | bytes | bytearray, encoding: str = "utf-8") -> bytes:
    """Encode text. Bytes stay as they are."""
    _check_text(bytes_or_text)
    return bytes_or_text.encode(encoding) if isinstance(bytes_or_text, str) else bytes(bytes_or_text)


def as_text(bytes_or_text: str | bytes, encoding: str = "utf-8") -> str:
    """Decode bytes. Text stays as it is."""
    _check_text(bytes_or_text)
    return bytes_or_text if isinstance(bytes_or_text, str) else bytes_or_text.decode(encoding)


def as_str_any(value: Any, encoding: str = "utf-8") -> str:
    """Decode bytes, and give anything else to `str`."""
    return value.decode(encoding) if isinstance(value, bytes) else str(value)


def path_to_str(path: Any) -> Any:
    """Turn a path object into text. Anything else stays as it is."""
    return as_str_any(os.fspath(path)) if isinstance(path, os.PathLike) else path


def enable_v2_behavior() -> None:
    """Ask for TensorFlow 2's behaviour, which is the only one here."""


def set_verbosity(v: int | str) -> None:
    """Set the level of `tf.get_logger()`."""
    get_logger().setLevel(v)


def get_verbosity() -> int:
    """Return the lowest level that `tf.get_logger()` reports."""
    return get_logger().getEffectiveLevel()


def log(level: int, msg: Any, *args: Any, **kwargs: Any) -> None:
    """Write to `tf.get_logger()`."""
    get_logger().log(level, msg, *args, **kwargs)


def debug(msg: Any, *args: Any, **kwargs: Any) -> None:
    """Log at the level DEBUG."""
    log(DEBUG, msg, *args, **kwargs)


def info(msg: Any, *args: Any, **kwargs: Any) -> None:
    """Log at the level INFO."""
    log(INFO, msg, *args, **kwargs)


def warning(msg: Any, *args: Any, **kwargs: Any) -> None:
    """Log at the level WARN."""
    log(WARN, msg, *args, **kwargs)


def error(msg: Any, *args: Any, **kwargs: Any) -> None:
    """Log at the level ERROR."""
    log(ERROR, msg, *args, **kwargs)


def fatal(msg: Any, *args: Any, **kwargs: Any) -> None:
    """Log at the level FATAL. The program goes on."""
    log(FATAL, msg, *args, **kwargs)


EXPORTS = {
    "DEBUG": "compat.v1.logging.DEBUG",
    "ERROR": "compat.v1.logging.ERROR",
    "FATAL": "compat.v1.logging.FATAL",
    "INFO": "compat.v1.logging.INFO",
    "WARN": "compat.v1.logging.WARN",
    "as_bytes": "compat.as_bytes",
    "as_str_any": "compat.as_str_any",
    "as_text": "compat.as_str compat.as_text",
    "bytes_or_text_types": "compat.bytes_or_text_types",
    "complex_types": "compat.complex_types",
    "debug": "compat.v1.logging.debug",
    # `tf.compat.v2` is `tf` itself.
    "enable_v2_behavior": "enable_v2_behavior",
    "error": "compat.v1.logging.error",
    "fatal": "compat.v1.logging.fatal",
    "get_verbosity": "compat.v1.logging.get_verbosity",
    "info": "compat.v1.logging.info",
    "integral_types": "compat.integral_types",
    "log": "compat.v1.logging.log",
    "path_to_str": "compat.path_to_str",
    "real_types": "compat.real_types",
    "set_verbosity": "compat.v1.logging.set_verbosity",
    "warning": "compat.v1.logging.warn compat.v1.logging.warning",
}
