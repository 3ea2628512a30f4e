"""Attention that goes by strips gives what eager mode does, and holds no whole matrix of logits."""

import numpy as np
import pytest
from fuzz.attention_programs import Case, at_any_size, compare, function_of, signature_of
from support.plans import optimized

from tailrace._src.native import pipeline
from tailrace._src.native.ir.strips import Strips
from tailrace._src.native.transform.attention import strip_attention


def _steps(case):
    graph = optimized(function_of(case), *signature_of(case))
    with pipeline.compiling():
        strip_attention(block := pipeline.lower(graph).block)
    return list(block.walk())


@pytest.mark.parametrize(
    "case",
    [
        Case("matmul", "causal", (1, 2, 70, 41, 5, 7), "qkv"),
        Case("keys first", extra="dropout"),
        Case("composite", "given", sources="k", extra="cap", dtype="float64"),
        Case("shared keys", "padding"),
        Case("by hand", "added", unknown=(2, 3)),
    ],
    ids=lambda case: case.form,
)
def test_strips(case):
    with at_any_size():
        assert any(isinstance(step, Strips) for step in _steps(case))
    compare(case)


@pytest.mark.parametrize("special", [("v", np.inf), ("k", np.nan), ("k", 1e12)])
def test_a_hidden_column_that_is_wild_still_counts(special):
    compare(Case("matmul", "added", special=special))


def test_a_short_run_of_code_for_any_length():
    compare(Case("by hand", "added", (2, 2, 3, 37, 5, 7), unknown=(2, 3)))


@pytest.mark.parametrize("form", ["matmul", "einsum", "keys first", "composite"])
def test_memory_is_linear_in_the_length(form):
    steps = _steps(Case(form, "causal", (1, 2, 4096, 4096, 16, 16), "qkv"))
    assert sum(isinstance(step, Strips) for step in steps) == 2
    assert max(buffer.bytes for step in steps for buffer in step.writes()) <= 1 << 23


def test_a_few_long_rows_stay_whole():
    assert not any(isinstance(step, Strips) for step in _steps(Case(sizes=(1, 1, 1024, 40000, 64, 64))))


def test_weights_that_are_wanted_stay_whole():
    with at_any_size():
        assert not any(isinstance(step, Strips) for step in _steps(Case(extra="weights")))
