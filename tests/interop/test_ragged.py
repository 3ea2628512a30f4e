"""Ragged tensors, extension types and optionals against TensorFlow's. Run by `make interop`."""

import pytest
from support import composite_programs
from support import ragged_programs as programs

import tailrace

tensorflow = pytest.importorskip("tensorflow")


@pytest.mark.parametrize("expression", programs.EXPRESSIONS)
def test_eager_and_compiled_results(expression):
    ours, theirs = (programs.evaluate(tf, expression, programs.inputs(tf)) for tf in (tailrace, tensorflow))
    programs.assert_same(ours, theirs)
    compiled = tailrace.function(
        lambda x: programs.evaluate(tailrace, expression, x), programs.signature(tailrace), autograph=False
    )
    programs.assert_same(compiled(programs.inputs(tailrace)), theirs)


@pytest.mark.parametrize("program", composite_programs.PROGRAMS, ids=lambda program: program.__name__)
def test_programs(program):
    assert composite_programs.plain(program(tailrace)) == composite_programs.plain(program(tensorflow))
