"""Write the public modules from the `EXPORTS` tables in the implementation.

A module under `_src` says what it gives to users with a literal such as

    EXPORTS = {"exp": "exp math.exp"}

which maps its own names to the `tf.` names that they have. Public modules import a name on first use.
"""

from __future__ import annotations

import ast
import collections
import os
import re
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1] / "src" / "tailrace"
NOTICE = "# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`."
TITLE = "TensorFlow's `tf.function`, compiled to native code. Use it as `import tailrace as tf`."


def exports() -> dict[str, tuple[str, str]]:
    """Map each public dotted name to the module and name that define it."""
    found: dict[str, tuple[str, str]] = {}
    for path in sorted((PACKAGE / "_src").rglob("*.py")):
        table = re.search(r"^EXPORTS = (\{.*?\})$", path.read_text(), re.MULTILINE | re.DOTALL)
        module = ".".join(path.relative_to(PACKAGE / "_src").with_suffix("").parts)
        for name, public in ast.literal_eval(table[1]).items() if table else ():
            for dotted in public.split():
                if found.setdefault(dotted, (module, name)) != (module, name):
                    raise SystemExit(f"tf.{dotted} is exported by both {found[dotted][0]} and {module}")
    return found


def render() -> dict[Path, str]:
    """Return the text of every public module."""
    members: dict[str, dict[str, tuple[str, str] | None]] = collections.defaultdict(dict)
    for dotted, origin in exports().items():
        parts = dotted.split(".")
        for depth, part in enumerate(parts):
            members[".".join(parts[:depth])][part] = origin if depth == len(parts) - 1 else None
    files = {}
    for module, names in members.items():
        package = f"tailrace.{module}".rstrip(".")
        imports, table = [], []
        for name, origin in sorted(names.items()):
            source, own = (f"tailrace._src.{origin[0]}", origin[1]) if origin else (package, name)
            imports.append(f"    from {source} import {own} as {name}")
            table.append(f'    "{name}": "{":".join(origin or ())}",')
        lines = [
            f'"""{f"`tf.{module}`." if module else TITLE}"""',
            "",
            NOTICE,
            "import typing as _typing",
            "",
        ]
        lines += [
            "from tailrace._src import public as _public",
            "",
            "if _typing.TYPE_CHECKING:",
            *imports,
            "",
        ]
        lines += ["__all__ = [", *(f'    "{name}",' for name in sorted(names)), "]", ""]
        lines += ["_public.install(globals(), {", *table, "})", ""]
        files[PACKAGE.joinpath(*module.split("."), "__init__.py")] = "\n".join(lines)
    return files


def main() -> None:
    files = render()
    for path in PACKAGE.rglob("__init__.py"):
        if path not in files and NOTICE in path.read_text():
            path.unlink()
    for path, text in files.items():
        if not path.exists() or path.read_text() != text:
            path.parent.mkdir(exist_ok=True, parents=True)
            draft = path.with_suffix(f".{os.getpid()}")
            draft.write_text(text)
            draft.replace(path)


if __name__ == "__main__":
    main()
