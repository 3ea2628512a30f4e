"""Runs exported libraries in a process that has no Python."""

import itertools
import math
import platform
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

import tailrace as tf


class Failed(Exception):
    """A run returned a status. The arguments are that and the message."""


def tools_for(target):
    """Return the compiler, and what comes before a program's name to run it. Skip the test without them."""
    if target != "aarch64" or platform.machine() == "aarch64":
        compiler, prefix = "cc", []
    else:
        compiler, prefix = "aarch64-linux-gnu-gcc", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
    if platform.system() != "Linux":
        pytest.skip("exports run on Linux")
    if missing := [tool for tool in (compiler, *prefix[:1]) if not shutil.which(tool)]:
        pytest.skip(f"{' and '.join(missing)} not found: docs/exporting.md names the packages")
    return compiler, prefix


def _words(*numbers):
    return struct.pack(f"{len(numbers)}q", *numbers)


class Runner:
    """Exports functions for one target, and calls them."""

    def __init__(self, folder, target="portable", prefix=None):
        compiler, usual = tools_for(target)
        self.folder, self.target, self.count = folder, target, itertools.count()
        self.command, self.process = [*(prefix or usual), folder / "runner"], None
        subprocess.run(
            [compiler, Path(__file__).with_name("runner.c"), "-o", folder / "runner", "-ldl"], check=True
        )

    def close(self):
        if self.process:
            self.process.kill()
            self.process.communicate()

    def _read(self, size):
        data = self.process.stdout.read(size)
        assert len(data) == size, f"the program ended with status {self.process.wait()}"
        return data

    def export(self, concrete):
        """Return a function from arrays to a list of arrays."""
        path = tf.export.to_c(concrete, self.folder / str(next(self.count)), "model", self.target)[2]
        specs = [
            x for x in tf.nest.flatten(concrete.structured_input_signature) if isinstance(x, tf.TensorSpec)
        ]
        outputs = [(y.shape.rank, np.dtype(y.dtype.as_numpy_dtype)) for y in concrete.outputs]

        def call(*arrays):
            if self.process is None or self.process.poll() is not None:
                self.close()
                self.process = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            arguments = []
            for spec, x in zip(specs, arrays, strict=True):
                x = np.asarray(x, spec.dtype.as_numpy_dtype)
                arguments.append(_words(x.nbytes) + x.tobytes())
                arguments += [_words(-1, n) for n, known in zip(x.shape, spec.shape) if known is None]
            name, wanted = (
                path.encode() + b"\0",
                [n for rank, dtype in outputs for n in (rank, dtype.itemsize)],
            )
            request = [
                _words(len(name)),
                name,
                _words(len(arguments)),
                *arguments,
                _words(len(outputs), *wanted),
            ]
            self.process.stdin.write(b"".join(request))
            self.process.stdin.flush()
            (status,), results = struct.unpack("q", self._read(8)), []
            for rank, dtype in () if status else outputs:
                shape = struct.unpack(f"{rank}q", self._read(8 * rank))
                results.append(
                    np.frombuffer(self._read(math.prod(shape) * dtype.itemsize), dtype).reshape(shape)
                )
            message = self._read(512).partition(b"\0")[0].decode()
            if status:
                raise Failed(status, message)
            assert message == ""
            return results

        return call
