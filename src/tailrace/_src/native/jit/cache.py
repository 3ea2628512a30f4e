"""Machine code on disk. A damaged or unwritable cache only costs a compile."""

from __future__ import annotations

import contextlib
import hashlib
import os
import threading
from collections.abc import Sequence
from pathlib import Path

from tailrace._src.core.system import host

LIMIT_BYTES = 256 << 20
_DIGEST = 32


def private_folder() -> Path | None:
    """Return the folder, if it is private to this user: what is in it gets run."""
    root = os.environ.get("TAILRACE_CACHE_DIR") or os.path.join(host.cache_folder(), "tailrace")
    folder = Path(root, "code")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder if host.is_private(folder.stat()) else None
    except OSError:
        return None


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def load(key: str) -> list[bytes]:
    """Return the objects stored under a key, or none unless they are there and whole."""
    objects: list[bytes] = []
    if folder := private_folder():
        with contextlib.suppress(OSError):
            stored = (folder / key).read_bytes()
            digest, rest = stored[:_DIGEST], stored[_DIGEST:]
            if digest == _checksum(key, rest):
                while rest:
                    end = 8 + int.from_bytes(rest[:8], "little")
                    objects.append(rest[8:end])
                    rest = rest[end:]
                os.utime(folder / key)
    return objects


def store(key: str, objects: Sequence[bytes]) -> None:
    """Keep object code under a key, which is a hash in hexadecimal."""
    if folder := private_folder():
        code = b"".join(len(each).to_bytes(8, "little") + each for each in objects)
        draft = folder / f"{key}.{os.getpid()}.{threading.get_ident()}"
        with contextlib.suppress(OSError):
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                file.write(_checksum(key, code) + code)
            draft.replace(folder / key)
            # Listing the folder is slow, so small entries do it one time in sixteen.
            if key.startswith("0") or len(code) > LIMIT_BYTES >> 8:
                _trim(folder)
        # A full disk would otherwise keep a piece of every entry.
        with contextlib.suppress(OSError):
            draft.unlink(missing_ok=True)


def _trim(folder: Path) -> None:
    """Delete the entries that were used longest ago, until the rest fit."""
    entries = [(entry.stat(), entry.path) for entry in os.scandir(folder)]
    total = 0
    for status, path in sorted(entries, key=lambda entry: entry[0].st_mtime, reverse=True):
        total += status.st_size
        if total > LIMIT_BYTES:
            with contextlib.suppress(OSError):
                os.unlink(path)
