"""Runs one rank for `tailrace run`, and ends the job if it fails or leaves early.

A rank that ends before it has joined the job would leave the others waiting, and one that is killed cannot
say so. This runs as a script, and imports nothing of the library's.
"""

from __future__ import annotations

import os
import signal
import socket
import subprocess
import sys
import threading
import time

_GREETING = "init pmi_version=1 pmi_subversion=1"
_MOST_BYTES = 1 << 16
# Time for the launcher to pass on a rank's last message, and for the others to report the same failure.
_GRACE_SECONDS = 0.2


class _Connection:
    """Passes on what a rank and MPICH's launcher say to each other, to learn how far the rank has got.

    They speak PMI: a request is a line of `key=value` words, and so is its answer. Each rank's watcher comes
    to one barrier of the launcher's, when its program joins the job or else when it has ended. Open MPI's
    launcher keeps track of its ranks itself.
    """

    def __init__(self) -> None:
        self._launcher = socket.socket(fileno=int(os.environ["PMI_FD"]))
        self._launcher.set_inheritable(False)
        self._lines = self._launcher.makefile("rw")
        self._program_end, self._own_end = socket.socketpair()
        self._program_end.set_inheritable(True)
        os.environ["PMI_FD"] = str(self._program_end.fileno())
        self._has_joined = self._has_finished = False
        threading.Thread(target=self._pass_on_requests, daemon=True).start()

    def _ask(self, request: str) -> dict[str, str]:
        print(f"cmd={request}", file=self._lines, flush=True)
        return dict(word.partition("=")[::2] for word in self._lines.readline().split())

    def _pass_on_requests(self) -> None:
        while data := self._own_end.recv(_MOST_BYTES):
            if not self._has_joined:
                self._has_joined = True
                self._ask(_GREETING)
                self._ask("barrier_in")
                threading.Thread(target=self._pass_on_answers, daemon=True).start()
            self._has_finished |= b"cmd=finalize" in data
            self._launcher.sendall(data)

    def _pass_on_answers(self) -> None:
        while data := self._launcher.recv(_MOST_BYTES):
            self._own_end.sendall(data)
        self._own_end.shutdown(socket.SHUT_WR)

    def leaves_others_waiting(self) -> bool:
        """Whether the program, which has ended, is missed. If it never joined, wait to see if others do."""
        if self._has_joined:
            return not self._has_finished
        self._ask(_GREETING)
        key = f"kvsname={self._ask('get_my_kvsname')['kvsname']} key=tailrace-never-joined-"
        self._ask(f"put {key}{os.environ['PMI_RANK']} value=1")
        self._ask("barrier_in")
        if any(self._ask(f"get {key}{rank}").get("rc") != "0" for rank in range(int(os.environ["PMI_SIZE"]))):
            return True
        self._ask("finalize")
        return False


def _end_job(what: str) -> None:
    """The launcher takes a death by signal as the end of the job."""
    rank = os.environ.get("PMI_RANK") or os.environ.get("PMIX_RANK")
    print(f"tailrace: rank {rank} {what}. Ending the job.", file=sys.stderr, flush=True)
    time.sleep(_GRACE_SECONDS)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.kill(os.getpid(), signal.SIGTERM)


def main(command: list[str]) -> None:
    """Run the command."""
    # The launcher signals the whole group, so the program hears by itself, and may save before it ends.
    for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: None)
    os.environ["TAILRACE_RANK_WATCHED"] = "1"
    # Only MPICH's launcher sets both.
    connection = _Connection() if {"PMI_FD", "MPI_LOCALNRANKS"} <= os.environ.keys() else None
    # The program inherits its connection to the launcher.
    status = subprocess.run(command, close_fds=False, check=False).returncode
    if status > 0:
        _end_job(f"exited with status {status}")
    elif status < 0:
        _end_job(f"was killed ({signal.strsignal(-status)})")
    elif connection and connection.leaves_others_waiting():
        _end_job("exited with status 0 while other ranks wait for it")


if __name__ == "__main__":
    main(sys.argv[1:])
