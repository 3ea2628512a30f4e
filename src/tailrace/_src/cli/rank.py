"""Runs one rank for `tailrace run`, and ends the job if it fails.

A rank that dies before it has joined the job would leave the others waiting, and one that is killed cannot
say so. This runs as a script, and imports nothing of the library's.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time


def main(command: list[str]) -> None:
    """Run the command. The launcher takes a death by signal as the end of the job."""
    # The launcher signals the whole group, so the program hears by itself, and may save before it ends.
    for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: None)
    os.environ["TAILRACE_RANK_WATCHED"] = "1"
    # The program inherits its connection to the launcher.
    status = subprocess.run(command, close_fds=False, check=False).returncode
    if status:
        rank = os.environ.get("PMI_RANK") or os.environ.get("PMIX_RANK")
        what = f"exited with status {status}" if status > 0 else f"was killed ({signal.strsignal(-status)})"
        print(f"tailrace: rank {rank} {what}. Ending the job.", file=sys.stderr, flush=True)
        # Let the launcher pass that on, and let the other ranks report the same failure.
        time.sleep(0.2)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main(sys.argv[1:])
