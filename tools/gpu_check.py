#!/usr/bin/env python3
"""Check and time this checkout on GPU:0, or on XLA_CPU:0 if there is no GPU. Only JAX need be installed.

Each stage has a share of the budget, and passes on what it does not use. The work is done in other
processes, so a crash costs one check, and the budget holds even if a driver hangs. The exit status is 1 if
a check failed or a stage finished nothing. What was left out, or not reached in time, is listed at the end.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import dataclasses
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT / folder) for folder in ("src", "tests", "benchmarks", "tools")]

import gpu_check_tasks as tasks  # noqa: E402

# Each worker has its own CUDA context, which takes some of the GPU's memory.
MOST_WORKERS = 8
# A check that needs one of these dependencies of tailrace is left out where it is missing.
NOT_WITH_JAX = ("llvmlite", "google", "google_crc32c", "re2", "farmhash", "siphash24", "PIL")
OK, FAILED, LATE, LEFT_OUT = "ok", "FAILED", "late", "left out"


class Outcome(NamedTuple):
    item: str
    status: str
    # What the task returned, or else what went wrong.
    value: Any
    seconds: float


def serve(pipe: Connection, task: Callable[..., Any], machine: tasks.Machine) -> None:
    """Do a task for each item that comes down the pipe."""
    while True:
        item = pipe.recv()
        try:
            tasks.prepare(machine)
            pipe.send((OK, task(item, machine)))
        except Exception as error:
            missing = error.name if isinstance(error, ModuleNotFoundError) else None
            if missing and missing.split(".")[0] in NOT_WITH_JAX:
                pipe.send((LEFT_OUT, f"{missing} is not installed"))
            else:
                pipe.send((FAILED, described(error)))


def described(error: Exception) -> str:
    """Return the start of an error's text, and the last lines of this checkout that led to it."""
    lines = "".join(traceback.format_exception_only(error)).splitlines()
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if str(ROOT) in frame.filename]
    places = [f"at {frame.filename}:{frame.lineno}" for frame in frames[-3:]]
    return "\n    ".join([line[:300] for line in lines if line.strip()][:12] + places)


class Worker:
    """A process, and the item that it is working on."""

    def __init__(self, task: Callable[..., Any], machine: tasks.Machine) -> None:
        # CUDA does not survive a fork.
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(theirs, task, machine), daemon=True)
        self._process.start()
        theirs.close()
        self.has_died = False

    def give(self, item: str) -> None:
        self._item, self._start = item, time.monotonic()
        # If it has just died, reading the pipe says so.
        with contextlib.suppress(OSError):
            self.pipe.send(item)

    def outcome(self, status: str, value: Any) -> Outcome:
        return Outcome(self._item, status, value, time.monotonic() - self._start)

    def receive(self) -> Outcome:
        try:
            return self.outcome(*self.pipe.recv())
        except (EOFError, OSError):
            self.has_died = True
            self.stop()
            return self.outcome(FAILED, f"the process ended with status {self._process.exitcode}")

    def stop(self) -> None:
        self._process.kill()
        self._process.join(1)


def outcomes(
    task: Callable[..., Any], items: Sequence[str], machine: tasks.Machine, count: int, deadline: float
) -> Iterator[Outcome]:
    """Yield what becomes of each item that `count` workers can start before the deadline."""
    waiting = collections.deque(items)
    idle: list[Worker] = []
    busy: dict[Any, Worker] = {}
    try:
        while (waiting or busy) and (left := deadline - time.monotonic()) > 0:
            while waiting and len(busy) < count:
                worker = idle.pop() if idle else Worker(task, machine)
                busy[worker.pipe] = worker
                worker.give(waiting.popleft())
            for pipe in wait(list(busy), left):
                outcome = busy[pipe].receive()
                if not (worker := busy.pop(pipe)).has_died:
                    idle.append(worker)
                yield outcome
        yield from (worker.outcome(LATE, "") for worker in busy.values())
    finally:
        for worker in (*idle, *busy.values()):
            worker.stop()


class Stage(NamedTuple):
    title: str
    task: Callable[[str, tasks.Machine], str]
    share: int
    # A timing has the machine to itself.
    is_timed: bool = False


# The ops come last, because they can use any time that is left.
STAGES = {
    "promises": Stage("What stays the same on a device", tasks.promise, 2),
    "programs": Stage("Programs, against TensorFlow's recorded results", tasks.program, 5),
    "benchmark": Stage("Microseconds a step, beside jax.jit", tasks.benchmark, 4, is_timed=True),
    "threads": Stage("Native code: microseconds a step, by threads", tasks.threads, 3, is_timed=True),
    "ops": Stage("Rows of the op table, against eager mode", tasks.row, 4),
}


@dataclasses.dataclass
class Report:
    """Prints as it goes, and keeps what the summary repeats."""

    start: float = dataclasses.field(default_factory=time.monotonic)
    summary: list[str] = dataclasses.field(default_factory=list)
    has_failed: bool = False

    def say(self, text: str) -> None:
        print(f"[{time.monotonic() - self.start:3.0f} s] {text}", flush=True)

    def note(self, text: str) -> None:
        self.say(text)
        self.summary.append(text)

    def stage(self, name: str, items: Sequence[str], results: Iterator[Outcome]) -> None:
        found: dict[str, list[str]] = {OK: [], FAILED: [], LATE: [], LEFT_OUT: []}
        for item, status, value, seconds in results:
            found[status].append(item)
            self.say(f"{status:8} {item:52} {seconds:4.1f} s  {value}".rstrip())
        missed = len(items) - len(found[OK]) - len(found[FAILED]) - len(found[LEFT_OUT])
        text = f"{name}: {len(found[OK])} of {len(items)} passed"
        for status in FAILED, LEFT_OUT:
            if found[status]:
                text += f"; {len(found[status])} {status} ({', '.join(found[status])})"
        if missed:
            text += f"; {missed} not finished in time"
        self.note(text)
        self.has_failed |= bool(found[FAILED]) or not found[OK]


def ask(task: Callable[..., Any], machine: tasks.Machine, deadline: float) -> Outcome:
    """Do a task once."""
    return next(iter([*outcomes(task, [""], machine, 1, deadline)]), Outcome("", LATE, "", 0))


def check(names: Sequence[str], wanted: str | None, budget: float) -> int:
    report = Report()
    end = report.start + budget
    _, status, found, _ = ask(tasks.survey, tasks.Machine(wanted), end)
    if status != OK:
        report.say(f"Nothing was checked: {found or status}")
        return 1
    machine, facts, items = found
    for fact in facts:
        report.note(fact)
    _, status, text, _ = ask(tasks.native_code, machine, min(end, time.monotonic() + budget / 5))
    if status == OK:
        report.note(text)
    else:
        machine = machine._replace(has_native_code=False)
        names = [name for name in names if name != "threads"]
        report.note(f"Native code {'is LEFT OUT' if status == LEFT_OUT else 'FAILED'} ({text or status}).")
        report.note("So the CPU back end is not timed, and the host's parts of graphs are interpreted.")
        report.has_failed |= status != LEFT_OUT
    for i, name in enumerate(names):
        stage, now = STAGES[name], time.monotonic()
        seconds = max(0, end - now) * stage.share / sum(STAGES[later].share for later in names[i:])
        count = 1 if stage.is_timed else min(MOST_WORKERS, machine.cores)
        print()
        report.say(f"{stage.title} (at most {seconds:.0f} s)")
        report.stage(name, items[name], outcomes(stage.task, items[name], machine, count, now + seconds))
    print("\nSummary", *report.summary, sep="\n  ")
    report.say(f"{'FAILED' if report.has_failed else 'Nothing failed'} on {machine.device}.")
    return int(report.has_failed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("stages", nargs="*", metavar="STAGE", help=f"any of {', '.join(STAGES)}")
    parser.add_argument("--budget", type=float, default=450, help="seconds in all (default: 450)")
    parser.add_argument("--device", choices=["GPU:0", "XLA_CPU:0"], help="fail if this device is not there")
    options = parser.parse_args()
    if unknown := set(options.stages) - set(STAGES):
        parser.error(f"there is no stage {min(unknown)}")
    if not __debug__:
        parser.error("the checks are assertions, which -O and PYTHONOPTIMIZE switch off")
    with tempfile.TemporaryDirectory(prefix="tailrace-gpu-check-", ignore_cleanup_errors=True) as cache:
        # Eager mode is the oracle, so it stays on NumPy. The workers share the GPU's memory.
        os.environ.update(
            TAILRACE_CACHE_DIR=cache, TAILRACE_EAGER_KERNELS="0", XLA_PYTHON_CLIENT_PREALLOCATE="false"
        )
        names = [name for name in STAGES if name in options.stages or not options.stages]
        return check(names, options.device, options.budget)


if __name__ == "__main__":
    sys.exit(main())
