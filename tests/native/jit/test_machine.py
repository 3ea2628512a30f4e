"""What is found out about the processor, and the limits on the process."""

import os

import pytest

from tailrace._src.native.jit import limits, target
from tailrace._src.native.runtime import threads


@pytest.mark.parametrize(
    ("memberships", "files", "cores"),
    [
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "max 100000"}, 2),
        ("0::/a/b", {"a/cpu.max": "800000 100000", "a/b/cpu.max": "250000 100000"}, 3),
        ("0::/as/the/host/sees/it", {"cpu.max": "50000 100000"}, 1),
        ("3:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": "400000", "cpu/a/cpu.cfs_period_us": "100000"}, 4),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ("0::/a", {"b/cpu.max": "100000 100000"}, 64),
    ],
)
def test_the_tightest_quota_around_the_process_counts(memberships, files, cores, tmp_path, monkeypatch):
    for name, text in {**files, "own": memberships}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(limits, "_CGROUP", tmp_path)
    monkeypatch.setattr(limits, "_MEMBERSHIPS", tmp_path / "own")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    assert limits.available_cores() == cores


@pytest.mark.parametrize(
    ("intra", "inter", "openmp", "chosen", "counts"),
    [
        ("3", "5", "7", [0, 0], [3, 5]),
        ("", "5", "7,2", [0, 0], [7, 5]),
        ("-1", "0", "many", [0, 0], [9, 9]),
        ("3", "", "", [2, 0], [2, 9]),
    ],
)
def test_the_environment_sets_the_threads_unless_the_program_does(
    intra, inter, openmp, chosen, counts, monkeypatch
):
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", intra)
    monkeypatch.setenv("TF_NUM_INTEROP_THREADS", inter)
    monkeypatch.setenv("OMP_NUM_THREADS", openmp)
    monkeypatch.setattr(threads, "available_cores", lambda: 9)
    monkeypatch.setattr(threads, "_chosen", chosen)
    assert threads.thread_counts() == counts


@pytest.mark.parametrize("name", ["neoverse-v2", "oryon-1", "apple-m4"])
def test_an_arm_processor_s_name_does_not_reach_llvm(name):
    found = target.described(False, name, {"neon": True, "lse": True, "sve": False, "sme": True})
    assert (found.cpu, found.features) == ("generic", "+neon,+lse")


def test_an_older_model_gets_no_instruction_that_the_processor_lacks():
    found = {"avx2": True, "fma": True, "sse4a": False}
    assert "-sse4a" in target.described(True, "haswell", found, "znver2").features.split(",")
    for model in ("znver5", "pentium9", "cortex-a72"):
        with pytest.raises(ValueError, match=f"TAILRACE_CPU is '{model}'.* haswell"):
            target.described(True, "haswell", found, model)
