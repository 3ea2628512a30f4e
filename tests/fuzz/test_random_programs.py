"""Random programs do the same eagerly, on the interpreter and compiled. tools/fuzz.py runs many more."""

import collections
import itertools
import random
import subprocess
import sys
from pathlib import Path

import pytest
from fuzz import (
    capture_programs,
    comparison,
    product_programs,
    programs,
    sparse_programs,
    tiny_programs,
    value_programs,
)
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st
from support.plans import output_of, start_script

_ROOT = Path(__file__).parents[2]
needs_mprotect = pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")


# Hypothesis can shrink a program when it makes every choice. Its choices are simpler than a seed's, though.
@pytest.mark.parametrize(
    ("randoms", "count"),
    [(st.randoms(use_true_random=False), 40), (st.integers(0, 2**32).map(random.Random), 70)],
    ids=["drawn", "seeded"],
)
def test_all_modes_agree(randoms, count, tmp_path):
    numbers, verdicts = itertools.count(), collections.Counter()

    @settings(
        max_examples=count,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(randoms.map(programs.generate))
    def check(program):
        note(program.source)
        verdicts.update(comparison.compare(program, tmp_path / f"program_{next(numbers)}.py"))

    check()
    assert verdicts["agreed"] > 0.6 * verdicts.total()


@needs_mprotect
@pytest.mark.parametrize(
    "more", [[], ["--replicas"], ["--schedules"]], ids=["alone", "replicas", "schedules"]
)
def test_no_program_leaves_its_buffers_or_leaks_one(more):
    command = [sys.executable, _ROOT / "tools/fuzz.py", "--count=25", "--guard", "--strain", *more]
    run = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert run.returncode == 0, run.stderr
    assert run.stdout.startswith("25 programs")


@needs_mprotect
def test_guard_pages_catch_a_buffer_that_is_one_element_short(tmp_path):
    source = """
        from fuzz import guard_pages
        from tailrace._src.native.codegen.storage import Storage

        guard_pages.install()
        print(tf.function(lambda x: x + 1)(tf.zeros(100))[99].numpy(), flush=True)
        allocate = Storage.allocate
        Storage.allocate = lambda self, size: allocate(self, size - 4)
        tf.function(lambda x: x + 2)(tf.zeros(100))
    """
    process = start_script(tmp_path, source, PYTHONPATH=str(_ROOT / "tests"))
    with pytest.raises(AssertionError, match=r"Segmentation fault|Bus error"):
        output_of(process)


@pytest.mark.parametrize("seed", [*range(20), 12508, 12595])
def test_captured_values_and_object_arguments_are_followed(seed):
    capture_programs.check(seed)


@pytest.mark.parametrize("seed", range(12))
def test_products_follow_their_weights(seed):
    product_programs.check(seed)


@pytest.mark.parametrize("seed", range(16))
def test_tiny_shapes_with_small_constants(seed):
    tiny_programs.check(seed)


@pytest.mark.parametrize("seed", range(4))
def test_chains_of_ragged_and_sparse_operations(seed):
    value_programs.check(seed)


def test_sparse_products_of_every_width_and_order():
    programs = {seed: sparse_programs.show(seed) for seed in range(150)}
    for seed, program in programs.items():
        if program.dtype == "float32" and not program.adjoint and not program.is_static:
            sparse_programs.check(seed)


@needs_mprotect
def test_a_single_last_lane_is_stored_in_its_own_width(tmp_path):
    source = """
        from fuzz import guard_pages

        guard_pages.install()
        turned = tf.function(lambda x, bias: tf.transpose(tf.cast(x, tf.bfloat16) + bias))
        print(float(turned(tf.ones([49, 257]), tf.ones(257, tf.bfloat16))[-1, -1]))
    """
    assert output_of(start_script(tmp_path, source, PYTHONPATH=str(_ROOT / "tests"))) == "2.0\n"
