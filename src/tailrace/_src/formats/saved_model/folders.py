"""Replacing the model in a folder, so that a crash at any moment leaves the old one or the new one."""

from __future__ import annotations

import contextlib
import errno
import glob
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator

from tailrace._src.core import files, paths, storage
from tailrace._src.core.paths import file_errors
from tailrace._src.core.system import host
from tailrace._src.formats import locks

MODEL = "saved_model.pb"
VARIABLES = os.path.join("variables", "variables")
EXACT = os.path.join("assets.extra", "tailrace_graphs.json")
# Holds the whole of a new model for as long as the folder around it has only a part.
_PENDING = ".tailrace-pending"
_DRAFT = ".tailrace-draft"
_SCRATCH = ".tailrace-scratch-"


def places(folder: str) -> list[str]:
    """Return where a folder's model may be. The first place has it during a save, or after a killed one."""
    return [paths.join(folder, _PENDING), folder]


def _contents(folder: str) -> Iterator[str]:
    """Yield the files, links and empty folders under a folder, by their paths inside it."""
    for parent, folders, names in os.walk(folder):
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        if not names and not folders:
            yield os.path.relpath(parent, folder)
        for name in [*names, *links]:
            yield os.path.relpath(os.path.join(parent, name), folder)


def _is_of_a_model(path: str) -> bool:
    known = (MODEL, "saved_model.pbtxt", "fingerprint.pb", EXACT, VARIABLES + ".index")
    return path in known or path.startswith(VARIABLES + ".data-")


def _can_write_beside(folder: str) -> bool:
    return not os.path.ismount(folder) and os.access(os.path.dirname(folder), os.W_OK)


def _can_be_swapped(folder: str) -> bool:
    """Whether nothing would be lost, or left standing in the old folder, if another took its place."""
    if not _can_write_beside(folder):
        return False
    with contextlib.suppress(OSError):
        if os.path.join(os.getcwd(), "").startswith(os.path.join(folder, "")):
            return False
    return os.path.exists(os.path.join(folder, MODEL)) and all(
        _is_of_a_model(path) or (path == "assets" and os.path.isdir(os.path.join(folder, path)))
        for path in _contents(folder)
    )


def _install(folder: str) -> None:
    """Bring a pending model out. Readers that know nothing of it find no model meanwhile, never a mix."""
    pending = os.path.join(folder, _PENDING)
    variables = os.path.join(folder, "variables")
    names = os.listdir(variables) if os.path.isdir(variables) else []
    old = [os.path.join("variables", name) for name in names]
    for path in filter(_is_of_a_model, [MODEL, *os.listdir(folder), EXACT, *old]):
        with contextlib.suppress(FileNotFoundError):
            host.remove(os.path.join(folder, path))
    os.mkdir(scratch := os.path.join(folder, _SCRATCH + secrets.token_hex(6)))
    for path in list(_contents(pending)):
        # By way of the scratch folder, since an asset may take the place of an older one.
        staged = os.path.join(scratch, path)
        files.make_parent(staged)
        files.duplicate(os.path.join(pending, path), staged)
        if path != MODEL:
            files.make_parent(os.path.join(folder, path))
            files.replace(staged, os.path.join(folder, path))
    files.replace(os.path.join(scratch, MODEL), os.path.join(folder, MODEL))
    shutil.rmtree(scratch)
    files.replace(os.path.join(pending, MODEL), os.path.join(pending, _SCRATCH))
    _clear_pending(folder)


def _clear_pending(folder: str) -> None:
    """Delete what was pending. File by file, as Windows keeps a folder in which a reader has one open."""
    pending = os.path.join(folder, _PENDING)
    os.mkdir(scratch := os.path.join(folder, _SCRATCH + secrets.token_hex(6)))
    for number, path in enumerate(list(_contents(pending))):
        if not os.path.isdir(source := os.path.join(pending, path)):
            host.replace(source, os.path.join(scratch, str(number)))
    shutil.rmtree(pending)
    shutil.rmtree(scratch, ignore_errors=True)


def _remove_drafts(folder: str, prefix: str) -> None:
    for path in glob.glob(glob.escape(os.path.join(folder, prefix)) + "*"):
        shutil.rmtree(path, ignore_errors=True)


def _upload(draft: str, folder: str) -> None:
    """Copy a local model to remote storage. Until the end, the folder there has no model."""
    files.remove(paths.join(folder, MODEL))
    for path in files.matching(glob.escape(paths.join(folder, VARIABLES)) + ".data-*"):
        files.remove(path)
    for name in ("saved_model.pbtxt", "fingerprint.pb"):
        files.remove(paths.join(folder, name))
    for path in sorted(_contents(draft), key=MODEL.__eq__):
        files.make_parent(target := paths.join(folder, path))
        storage.REMOTE.upload(os.path.join(draft, path), target)


def _publish_remotely(folder: str, write: Callable[[str], None]) -> None:
    """Nothing can be renamed there in one step. So one of the two places is whole while the other changes."""
    pending = paths.join(folder, _PENDING)
    with tempfile.TemporaryDirectory() as draft:
        write(draft)
        if files.exists(paths.join(folder, MODEL)) and not files.exists(paths.join(pending, MODEL)):
            _upload(draft, pending)
        _upload(draft, folder)
    if files.exists(pending):
        files.remove(paths.join(pending, MODEL))
        with contextlib.suppress(FileNotFoundError):
            storage.REMOTE.remove_tree(pending)


def publish(folder: str, write: Callable[[str], None]) -> None:
    """Have `write` fill an empty folder, and make that the model in `folder`. Other files there stay."""
    with file_errors(folder):
        if paths.is_remote(folder):
            _publish_remotely(folder, write)
            return
        folder = os.path.realpath(folder)
        files.make_parent(folder)
        # The folder may be exchanged for another, so its lock lies beside it if it can.
        guarded = folder if _can_write_beside(folder) else os.path.join(folder, MODEL)
        with locks.sole_writer(guarded) as is_alone:
            _publish(folder, write, is_alone)


def _publish(folder: str, write: Callable[[str], None], is_alone: bool) -> None:
    parent, name = os.path.split(folder)
    # Folders whose names start alike have different locks, so they must not share the names of drafts.
    beside = _DRAFT + os.path.basename(files.hidden_stem(name))
    is_new = not os.path.exists(folder)
    if not is_new and not os.path.isdir(folder):
        raise storage.failure(errno.ENOTDIR)
    if is_alone:
        # What killed saves left behind.
        _remove_drafts(parent, beside)
        _remove_drafts(folder, _SCRATCH)
        _remove_drafts(folder, beside)
    if os.path.isfile(os.path.join(folder, _PENDING, MODEL)):
        _install(folder)
    elif os.path.isdir(os.path.join(folder, _PENDING)):
        _clear_pending(folder)
    is_whole = is_new or _can_be_swapped(folder)
    draft = os.path.join(parent if is_whole else folder, beside + secrets.token_hex(6))
    os.mkdir(draft)
    try:
        write(draft)
        if is_new:
            files.replace(draft, folder)
            return
        shutil.copymode(folder, draft)
        if not (is_whole and host.exchange(draft, folder)):
            files.replace(draft, os.path.join(folder, _PENDING))
            _install(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
