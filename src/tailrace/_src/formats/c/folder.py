"""Writes the files of an export, and links its shared library."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from tailrace._src.core.files import replace, synced, temporary
from tailrace._src.core.paths import file_errors
from tailrace._src.core.tracebacks import warn
from tailrace._src.formats.c.header import RESERVED, header
from tailrace._src.formats.c.objects import compile_object
from tailrace._src.formats.c.targets import Machine, machine_named, this_architecture
from tailrace._src.formats.export.model import model_of, unique
from tailrace._src.formats.locks import sole_writer
from tailrace._src.passes.convolutions import CONVOLUTIONS
from tailrace._src.passes.decompose import BackEnd
from tailrace._src.passes.matrices import REAL_MATRICES
from tailrace._src.passes.optimize import DRAWS, SORTS, SPARSE
from tailrace._src.passes.stencils import STENCILS

# Native code, but for the cleanups: a failed call returns at once.
C = BackEnd(keeps={**DRAWS, **REAL_MATRICES, **SORTS, **SPARSE, **STENCILS, **CONVOLUTIONS})


def export(concrete: Any, folder: str, name: str | None, target: str) -> list[str]:
    """Write the header, the object and perhaps the library, and return their paths."""
    if name is not None and not (isinstance(name, str) and re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name)):
        raise ValueError(
            f"`name` must be a letter followed by letters, digits and underscores, not {name!r}."
        )
    machine = machine_named(target)
    model = model_of(concrete, C, reserved=RESERVED)
    name = name or unique(model.name, set())
    code = compile_object(model, name, machine)
    contents = {f"{name}.h": header(model, name, machine).encode(), f"{name}.o": code}
    library = f"lib{name}.so"
    if (linked := _link(code, library, machine)) is not None:
        contents[library] = linked
    paths = [os.path.join(folder, file) for file in contents]
    # All are written before any is replaced, as an old header does not describe new code.
    with sole_writer(paths[0]), contextlib.ExitStack() as stack:
        drafts = [stack.enter_context(temporary(path)) for path in paths]
        for draft, data in zip(drafts, contents.values()):
            with synced(draft) as file:
                file.write(data)
        if linked is None:
            with file_errors(old := os.path.join(folder, library)):
                Path(old).unlink(missing_ok=True)
        for draft, path in zip(drafts, paths):
            replace(draft, path)
    return paths


def _linker(machine: Machine) -> list[str] | None:
    if sys.platform == "linux" and machine.architecture == this_architecture():
        command = shlex.split(os.environ.get("CC", "")) or ["cc"]
    else:
        command = [f"{machine.architecture}-linux-gnu-gcc"]
    return command if shutil.which(command[0]) else None


def _link(code: bytes, library: str, machine: Machine) -> bytes | None:
    if (command := _linker(machine)) is None:
        return None
    with tempfile.TemporaryDirectory(prefix="tailrace-") as folder:
        source, target = Path(folder, "model.o"), Path(folder, library)
        source.write_bytes(code)
        # The workers outlive any call, so the library must stay loaded.
        options = ["-shared", f"-Wl,-soname,{library},-z,nodelete,-z,defs", "-lm", "-pthread"]
        done = subprocess.run(
            [*command, str(source), "-o", str(target), *options],
            capture_output=True,
            text=True,
            errors="replace",
        )
        if done.returncode == 0 and target.exists():
            return target.read_bytes()
    warn(UserWarning(f"`{command[0]}` could not link {library}, so there is only the object.\n{done.stderr}"))
    return None
