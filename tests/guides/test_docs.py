"""Runs the `python` blocks of the README and of every page in docs/.

A page is one script, with the page's own line numbers, in a new process and an empty folder. A block that
opens with "```python not-run" is left out. A "```output" block must equal what the block before it prints.
"""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^ *```(?P<kind>[^\n`]*)\n(?P<text>.*?)^ *```$", re.MULTILINE | re.DOTALL)
END = "\0"
RUNNER = """
import runpy, sys, warnings, tailrace
warnings.simplefilter("error", tailrace.FallbackWarning)
runpy.run_path(sys.argv.pop(), run_name="__main__")
"""


def parse(page):
    """Return a page's script, and for each of its blocks the output that is promised, or None."""
    script, promised, was_run = "", [], False
    for block in BLOCK.finditer(page):
        kind, text = block["kind"].strip(), textwrap.dedent(block["text"])
        if kind == "python":
            script += "\n" * (page.count("\n", 0, block.start("text")) - script.count("\n"))
            script += f"{text}print({END!r}, end='')\n"
            promised.append(None)
        elif kind == "output" and was_run:
            promised[-1] = text
        was_run = kind == "python"
    return script, promised


def check(page, folder):
    script, promised = parse(page)
    path = folder / "page.py"
    path.write_text(script, encoding="utf-8")
    command = [sys.executable, "-X", "utf8", "-c", RUNNER, str(path)]
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", timeout=240)
    assert done.returncode == 0, done.stderr
    for expected, printed in zip(promised, done.stdout.split(END)[:-1], strict=True):
        assert expected is None or printed == expected


def has_examples(path):
    return bool(parse(path.read_text(encoding="utf-8"))[1])


@pytest.mark.parametrize("path", list(filter(has_examples, PAGES)), ids=lambda path: path.name)
def test_examples(path, tmp_path):
    check(path.read_text(encoding="utf-8"), tmp_path)


def test_a_wrong_example_fails_at_its_line(tmp_path):
    start = "Text.\n\n```python\nx = 1\n```\n\n```python not-run\nnonsense\n```\n\n"
    check(start + "```python\nprint(x)\n```\n\n```output\n1\n```\n", tmp_path)
    with pytest.raises(AssertionError):
        check(start + "```python\nprint(x)\n```\n\n```output\n2\n```\n", tmp_path)
    with pytest.raises(AssertionError, match="line 12"):
        check(start + "```python\nprint(y)\n```\n", tmp_path)
