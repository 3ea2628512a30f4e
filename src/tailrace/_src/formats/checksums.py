"""CRC-32C, as checkpoints and event files store it."""

from __future__ import annotations

from typing import Any


def crc32c(*parts: Any) -> int:
    """Return the checksum of bytes or flat uint8 arrays, one after another."""
    import google_crc32c

    crc = 0
    for part in parts:
        crc = google_crc32c.extend(crc, part)  # type: ignore[no-untyped-call, unused-ignore]
    return crc


def masked_crc(*parts: Any) -> int:
    """Return the checksum, scrambled so that data which holds checksums can be checked too."""
    crc = crc32c(*parts)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
