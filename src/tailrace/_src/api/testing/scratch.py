"""The temporary files and folders of a test."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import IO, Any


class _Temporary:
    def __init__(self, path: Path) -> None:
        self._path, self.full_path = path, str(path)

    def __fspath__(self) -> str:
        return self.full_path


class TempFile(_Temporary):
    """A file. It serves wherever a path does."""

    def open_text(self, mode: str = "rt", encoding: str = "utf8", errors: str = "strict") -> IO[Any]:
        """Open the file as text."""
        return self._path.open(mode, encoding=encoding, errors=errors)

    def open_bytes(self, mode: str = "rb") -> IO[Any]:
        """Open the file as bytes."""
        return self._path.open(mode if "b" in mode else f"{mode}b")

    def read_text(self, encoding: str = "utf8", errors: str = "strict") -> str:
        """Return the contents as text."""
        return self._path.read_text(encoding, errors)

    def read_bytes(self) -> bytes:
        """Return the contents."""
        return self._path.read_bytes()

    def write_text(self, text: str, mode: str = "w", encoding: str = "utf8", errors: str = "strict") -> None:
        """Write or append text."""
        with self.open_text(mode, encoding, errors) as file:
            file.write(text)

    def write_bytes(self, data: bytes, mode: str = "wb") -> None:
        """Write or append bytes."""
        with self.open_bytes(mode) as file:
            file.write(data)


class TempDir(_Temporary):
    """A folder. It serves wherever a path does."""

    def _inside(self, name: str | None) -> Path:
        if not name:
            return next(path for i in itertools.count() if not (path := self._path / f"tmp{i}").exists())
        path = (self._path / name).resolve()
        if not path.is_relative_to(self._path.resolve()):
            raise ValueError(f"{name!r} is outside the test's temporary folder.")
        return path

    def mkdir(self, dir_path: str | None = None) -> TempDir:
        """Make a folder inside this one."""
        path = self._inside(dir_path)
        path.mkdir(parents=True, exist_ok=True)
        return TempDir(path)

    def create_file(
        self,
        file_path: str | None = None,
        content: str | bytes | None = None,
        mode: str = "w",
        encoding: str = "utf8",
        errors: str = "strict",
    ) -> TempFile:
        """Make a file inside this folder, and any folders on the way to it."""
        path = self._inside(file_path)
        path.parent.mkdir(parents=True, exist_ok=True)
        data = content.encode(encoding, errors) if isinstance(content, str) else content or b""
        file = TempFile(path)
        file.write_bytes(data, mode.replace("t", ""))
        return file
