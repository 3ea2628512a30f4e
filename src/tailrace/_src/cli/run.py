"""`tailrace run`: Python itself runs the program, with a `tensorflow` on its path that is this library.

So `__main__`, `sys.argv`, tracebacks, signals and the exit status are Python's own, and the Python
processes that the program starts get tailrace too.
"""

from __future__ import annotations

import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

SHIM = Path(__file__).with_name("shim")


def _interpreter_options() -> list[str]:
    """Return the options, such as `-u`, that this Python was started with."""
    if sys.flags.ignore_environment:
        # With -E or -I the new process would not see the path, and might find the real TensorFlow.
        return []
    options = sys.orig_argv[1 : -len(sys.argv)]
    if options and options[-1].startswith("-") and options[-1][-1] in "mc":
        # The letter that named our own program may end a group, as in `-um`.
        options[-1] = options[-1][:-1]
    return [option for option in options if option != "-"]


def _launcher(ranks: int) -> list[str]:
    """Return the words that start a command as several ranks."""
    # The launcher beside this Python belongs to the library that mpi4py prefers.
    found = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
    if found is None or importlib.util.find_spec("mpi4py") is None:
        sys.exit("tailrace run: -n needs mpi4py and mpiexec. Install them with: pip install 'tailrace[mpi]'")
    return [found, "-n", str(ranks), sys.executable, "-I", str(Path(__file__).with_name("rank.py"))]


def run(arguments: Sequence[str], ranks: int = 1) -> int:
    """Do what `python ARGUMENTS` does, on each rank. If the system allows, that replaces this process."""
    path = os.pathsep.join(filter(None, [str(SHIM), os.environ.get("PYTHONPATH")]))
    command, environment = (
        [sys.executable, *_interpreter_options(), *arguments],
        os.environ | {"PYTHONPATH": path},
    )
    if ranks > 1:
        command = _launcher(ranks) + command
    if os.name == "posix":
        os.execve(command[0], command, environment)
    return subprocess.run(command, env=environment, check=False).returncode
