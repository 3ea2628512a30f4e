"""How many cores and how much memory this process may use."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from tailrace._src.core.system import host

_CGROUP, _MEMBERSHIPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _cgroups(controller: str) -> Iterator[Path]:
    """Give the folders of this process's cgroup and of all around it. Each may set a limit."""
    with contextlib.suppress(OSError):
        for line in _MEMBERSHIPS.read_bytes().splitlines():
            _, controllers, group = os.fsdecode(line).split(":", 2)
            # Version 2 has one tree, with no name. A container sees only its own part, as the root.
            if not controllers or controller in controllers.split(","):
                inner = PurePosixPath(group.lstrip("/"))
                yield from (_CGROUP / (controllers and controller) / path for path in (inner, *inner.parents))


def available_cores() -> int:
    """Return how many cores this process may keep busy, given its affinity and its cgroups' quotas."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for folder in _cgroups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with contextlib.suppress(OSError, ValueError):
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                count = min(count, math.ceil(quota / period)) if quota > 0 else count
    return count


def threads_in(variable: str) -> int:
    """Return the count that a variable of TensorFlow's asks for, or OpenMP's does, or else 0."""
    for name in (variable, "OMP_NUM_THREADS"):
        # OpenMP's is a list, with a count for each level of nesting.
        text = os.environ.get(name, "").partition(",")[0].strip()
        if text.isdecimal() and int(text):
            return int(text)
    return 0


def available_memory() -> int:
    """Return how many bytes this process may use, given the machine's memory and its cgroups' limits."""
    size = host.physical_memory()
    for folder in _cgroups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):
                size = min(size, int((folder / name).read_text()))
    return size
