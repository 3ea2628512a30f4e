"""The public names: those that are promised, and those that exist."""

import runpy
from pathlib import Path

HERE = Path(__file__).parent
GENERATOR = runpy.run_path(str(HERE.parents[2] / "tools" / "generate_api.py"))


def promised():
    """Return the names in `promised.txt`."""
    lines = (HERE / "promised.txt").read_text().splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def exported():
    """Map each public name to the module and name that define it."""
    return GENERATOR["exports"]()
