"""CRC-32C, as checkpoints and files of records store it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import late


@functools.cache
def _library() -> Any:
    return late.imported("google_crc32c")


def crc32c(*parts: Any) -> int:
    """Return the checksum of bytes or flat uint8 arrays, one after another."""
    crc = 0
    for part in parts:
        crc = _library().extend(crc, part)
    return crc


def _masked(crc: Any) -> Any:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def masked_crc(*parts: Any) -> int:
    """Return the checksum, scrambled so that data which holds checksums can be checked too."""
    crc: int = _masked(crc32c(*parts))
    return crc


def masked_crcs(texts: Sequence[bytes]) -> Any:
    """Return `masked_crc` of each string, as an array."""
    return _masked(np.fromiter(map(_library().value, texts), np.int64, len(texts)))
