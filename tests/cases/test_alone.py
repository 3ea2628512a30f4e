"""Runs the programs that change their process for good, as switching NumPy's behaviour on does."""

from pathlib import Path

import pytest
from libraries.test_cases import test_program as run_program


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parent.glob("*/alone/*.py")), ids=lambda path: path.stem
)
def test_result(path, tmp_path):
    run_program(path, tmp_path)
