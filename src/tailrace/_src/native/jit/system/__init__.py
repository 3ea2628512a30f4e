"""What generated code asks of the operating system, and how it is compiled to be loaded there.

The system is the target's, which for an export is Linux on any machine. `core/system/` is Python's half.
"""

from __future__ import annotations

from tailrace._src.native.jit.system.posix import Linux, MacOS, Posix
from tailrace._src.native.jit.system.windows import Windows
from tailrace._src.native.jit.target import Target, processor

_SYSTEMS: dict[str, type[Posix | Windows]] = {"linux": Linux, "darwin": MacOS, "win32": Windows}


def system(target: Target | None = None) -> Posix | Windows:
    """Return a target's system, by default the one that the code being generated will run on."""
    return _SYSTEMS.get((target or processor()).system, Posix)()
