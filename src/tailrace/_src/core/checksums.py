"""CRC-32C, as checkpoints and files of records store it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np


def crc32c(*parts: Any) -> int:
    """Return the checksum of bytes or flat uint8 arrays, one after another."""
    import google_crc32c

    crc = 0
    for part in parts:
        crc = google_crc32c.extend(crc, part)  # type: ignore[no-untyped-call, unused-ignore]
    return crc


def masked_crc(*parts: Any) -> int:
    """Return the checksum, scrambled so that data which holds checksums can be checked too."""
    return int(_masked(crc32c(*parts)))


def masked_crcs(texts: Sequence[bytes]) -> Any:
    """Return `masked_crc` of each string, as an array."""
    import google_crc32c

    return _masked(np.fromiter(map(google_crc32c.value, texts), np.int64, len(texts)))


def _masked(crc: Any) -> Any:
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
