"""Does what "Adding a primitive" in docs/architecture.md says, by running that section's code."""

import contextlib
import textwrap
from unittest import mock

from api.ops import rows
from guides.test_docs import BLOCK, ROOT

import tailrace as tf
from tailrace._src.core import registry


@contextlib.contextmanager
def documented_primitive():
    """Add the primitive and its public name for a while, and give its row."""
    page = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    section = page.split("\n## Adding a primitive\n")[1].split("\n## ")[0]
    record, table, row = (textwrap.dedent(block["text"]) for block in BLOCK.finditer(section))
    module = {}
    exec(record + table, module)
    ((name, public),) = module["EXPORTS"].items()
    package, attribute = public.rsplit(".", 1)
    try:
        # This stands for `make api`, which would rewrite the source.
        with mock.patch.object(rows.resolve(tf, package), attribute, module[name], create=True):
            yield eval(row, module | vars(rows))
    finally:
        del registry._PRIMITIVES[module[name].name]
