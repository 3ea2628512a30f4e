"""`tailrace run`: Python itself runs the program, with a `tensorflow` on its path that is this library.

So `__main__`, `sys.argv`, tracebacks, signals and the exit status are Python's own, and the Python
processes that the program starts get tailrace too.
"""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from tailrace._src.core.system import host

SHIM = Path(__file__).parents[1] / "standin" / "shim"
_WATCHER = [sys.executable, "-I", str(Path(__file__).with_name("rank.py"))]
# Left to itself, Open MPI ties each of two ranks to one core, and refuses more ranks than cores. The first
# two names are those of version 5, and the others those of version 4.
_OPEN_MPI = {
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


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
    return [found, "-n", str(ranks), *_WATCHER]


def _needs_watching() -> bool:
    """Whether this is a rank of MPICH's launcher, which goes on waiting if a rank fails before it joins."""
    size = os.environ.get("PMI_SIZE", "1")
    # What a rank starts inherits its variables, but is no rank.
    return size.isdecimal() and int(size) > 1 and "TAILRACE_RANK_WATCHED" not in os.environ


def run(arguments: Sequence[str], ranks: int = 1) -> int:
    """Do what `python ARGUMENTS` does, on each rank. If the system allows, that replaces this process."""
    path = os.pathsep.join(filter(None, [str(SHIM), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, *_interpreter_options(), *arguments]
    environment = os.environ | {"PYTHONPATH": path}
    if ranks > 1:
        command = _launcher(ranks) + command
        environment = _OPEN_MPI | environment
    elif _needs_watching():
        command = _WATCHER + command
    return host.become(command, environment)
