"""Jobs of two MPI ranks on this machine. The programs are in rank_programs.py."""

import contextlib
import importlib.util
import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("mpi4py")
SCRIPT = str(Path(__file__).with_name("rank_programs.py"))
SCRIPTS = sysconfig.get_path("scripts")
RUN = [os.path.join(SCRIPTS, "tailrace"), "run"]
MPIEXEC = shutil.which("mpiexec", path=SCRIPTS) or "mpiexec"
LAUNCHERS = {
    "alone": RUN,
    "run": [*RUN, "-n", "2"],
    "mpiexec": [MPIEXEC, "-n", "2", sys.executable],
    "both": [MPIEXEC, "-n", "2", *RUN],
}


def execute(command, folder, **settings):
    """Return a job's exit status and output. It fails the test by hanging."""
    settings = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])} | settings
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=folder, env=settings, stdin=subprocess.DEVNULL, **output) as job:
        try:
            text = job.communicate(timeout=120)[0]
        except subprocess.TimeoutExpired:
            # The launcher passes this on to its ranks.
            job.send_signal(signal.SIGTERM)
            raise
    return job.returncode, text


def launch(launcher, folder, *arguments):
    return execute([*LAUNCHERS[launcher], SCRIPT, *arguments], folder)


def results(outcome, folder):
    """Return what each rank of a successful job found."""
    assert outcome[0] == 0, outcome[1][-4000:]
    paths = sorted(folder.glob("rank-*.json"))
    found = [json.loads(path.read_text()) for path in paths]
    for path in paths:
        path.unlink()
    return found


def assert_alike(pair, alone):
    # The ranks must agree to the bit, or their copies would drift apart.
    assert len(pair) == 2 and pair[0] == pair[1] and pair[0].keys() == alone.keys()
    for name, expected in alone.items():
        np.testing.assert_allclose(pair[0][name], expected, atol=1e-5, err_msg=name)


@pytest.fixture(scope="module")
def one_process(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    return results(launch("alone", folder, "loops"), folder)[0]


@pytest.mark.parametrize("launcher", ["run", "mpiexec"])
def test_custom_loops_equal_one_process(launcher, one_process, tmp_path):
    """The second job finds its machine code in the cache, with MPI at another address."""
    assert_alike(results(launch(launcher, tmp_path, "loops"), tmp_path), one_process)


def test_collectives(tmp_path):
    assert results(launch("run", tmp_path, "collectives"), tmp_path) == ["checked"] * 2


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="the system does not tell a process's cores")
def test_ranks_may_use_every_core(tmp_path):
    """Open MPI would give each one core, and refuse more ranks than cores, as a small machine has here."""
    outcome = execute([*RUN, "-n", "3", SCRIPT, "cores"], tmp_path)
    assert results(outcome, tmp_path) == [[sorted(os.sched_getaffinity(0)), 3]] * 3


@pytest.mark.skipif(importlib.util.find_spec("keras") is None, reason="Keras is not installed")
def test_keras_equals_one_process(tmp_path):
    pair = results(launch("run", tmp_path, "keras"), tmp_path)
    alone = {name: found for rank in pair for name, found in rank.pop("alone").items()}
    assert_alike(pair, alone)


def test_a_killed_job_resumes_from_its_checkpoint(tmp_path):
    (whole := tmp_path / "whole").mkdir()
    (alone,) = results(launch("alone", whole, "resumable"), whole)
    status, text = launch("run", tmp_path, "resumable", "kill")
    assert status != 0 and "rank 1 was killed" in text, text
    pair = results(launch("run", tmp_path, "resumable"), tmp_path)
    assert [found.pop("first step") for found in (alone, *pair)] == [0, 3, 3]
    assert_alike(pair, alone)


@pytest.mark.parametrize(
    ("launcher", "how", "message"),
    [
        ("mpiexec", "raise", "rank 1 of 2 raised KeyError"),
        ("mpiexec", "exit", "one is ending while another is reducing 2 float32 values"),
        ("mpiexec", "kill", "signal 9"),
        ("run", "shape", "one is reducing 2 float32 values while another is reducing 3 float32 values"),
        ("run", "early", "rank 1 exited with status 3"),
        # Open MPI's launcher reports this itself.
        ("both", "early", "exited with"),
        ("run", "quiet", "exit"),
        ("mpiexec", "early", "exit"),
        ("mpiexec", "quiet", "exit"),
        ("run", "vanish", "exit"),
    ],
)
def test_a_failing_rank_ends_the_job(launcher, how, message, tmp_path):
    status, text = launch(launcher, tmp_path, "failing", how)
    assert status != 0 and message in text, text


@pytest.mark.parametrize("program", ["print('done')", "from mpi4py import MPI; print('done')"])
def test_ranks_that_make_no_strategy_end_well(program, tmp_path):
    (tmp_path / "program.py").write_text(program)
    status, text = execute([*LAUNCHERS["run"], "program.py"], tmp_path)
    assert (status, text.count("done")) == (0, 2), text


def test_ranks_can_save_when_the_launcher_is_signalled(tmp_path):
    command = [*LAUNCHERS["run"], SCRIPT, "warned"]
    settings = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    with subprocess.Popen(
        command, cwd=tmp_path, env=settings, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    ) as job:
        next(line for line in job.stdout if "ready" in line)
        job.send_signal(signal.SIGUSR1)
        text = job.communicate(timeout=120)[0]
    assert results((job.returncode, text), tmp_path) == [2, 2]


def cable(namespace):
    command = ["ip", "-n", namespace, "-j", "-s", "link", "show", "cable"]
    return json.loads(subprocess.check_output(command, timeout=20))[0]


@contextlib.contextmanager
def namespaces():
    """Make two network namespaces, which a virtual cable joins to each other and to nothing else."""
    names = [f"tailrace-{os.getpid()}-{i}" for i in range(2)]

    def ip(*words):
        subprocess.run(["ip", *words], check=True, capture_output=True, timeout=20)

    with contextlib.ExitStack() as stack:
        try:
            for name in names:
                ip("netns", "add", name)
                stack.callback(ip, "netns", "delete", name)
            ip("-n", names[0], "link", "add", "cable", "type", "veth", "peer", "cable", "netns", names[1])
            for i, name in enumerate(names):
                ip("-n", name, "address", "add", f"192.0.2.{i + 1}/24", "dev", "cable")
                for device in ("lo", "cable"):
                    ip("-n", name, "link", "set", device, "up")
        except (OSError, subprocess.CalledProcessError) as error:
            pytest.skip(f"cannot make network namespaces: {getattr(error, 'stderr', error)}")
        # A link takes a moment to come up, and MPI ignores it until then.
        for _ in range(100):
            if all(cable(name)["operstate"] == "UP" for name in names):
                break
            time.sleep(0.05)
        yield names


def test_ranks_in_separate_network_namespaces(one_process, tmp_path):
    with namespaces() as names:
        first, second = (
            ["-n", "1", "ip", "netns", "exec", n, sys.executable, SCRIPT, "loops"] for n in names
        )
        # Without shared memory, as between hosts.
        tcp = {"MPIR_CVAR_NOLOCAL": "1", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "cable", "UCX_TLS": "tcp"}
        outcome = execute([MPIEXEC, *first, ":", *second], tmp_path, UCX_NET_DEVICES="cable", **tcp)
        assert_alike(results(outcome, tmp_path), one_process)
        assert all(cable(name)["stats64"]["rx"]["packets"] > 100 for name in names)
