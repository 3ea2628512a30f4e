"""Write the public modules, and the list of names in docs/compatibility.md, from the `EXPORTS` tables.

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
PAGE = PACKAGE.parents[1] / "docs" / "compatibility.md"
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
            if own == name:
                imports.append(f"    from {source} import {own} as {name}")
            else:
                # To a type checker, a name that is imported under another is not exported.
                imports.append(f"    from {source} import {own} as _{name}; {name} = _{name}")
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
        lines += ["_public.install(globals(), {", *table, "})", ""]
        files[PACKAGE.joinpath(*module.split("."), "__init__.py")] = "\n".join(lines)
    return files


def _members(module: str, name: str) -> list[str]:
    """Return the public methods and properties that a class defines, or nothing for any other object."""
    tree = ast.parse(PACKAGE.joinpath("_src", *module.split(".")).with_suffix(".py").read_text())
    bodies = [node.body for node in tree.body if isinstance(node, ast.ClassDef) and node.name == name]
    names = {node.name for body in bodies for node in body if isinstance(node, ast.FunctionDef)}
    return sorted(name for name in names if not name.startswith("_"))


def render_page() -> dict[Path, str]:
    """Return the compatibility page, with tables of every public name between its markers."""
    modules: dict[str, list[str]] = collections.defaultdict(list)
    classes: dict[tuple[str, str], str] = {}
    for dotted, origin in sorted(exports().items(), key=lambda item: (item[0].count("."), item[0].lower())):
        module, _, name = f"tf.{dotted}".rpartition(".")
        modules[module].append(name)
        if name[0].isupper():
            classes.setdefault(origin, f"tf.{dotted}")

    def table(heading: str, rows: dict[str, list[str]]) -> str:
        lines = [f"| `{key}` | `{'`, `'.join(names)}` |" for key, names in sorted(rows.items()) if names]
        return "\n".join([heading, "|---|---|", *lines])

    members = {dotted: _members(*origin) for origin, dotted in classes.items()}
    tables = table("| Module | Names |", modules), table("| Class | Methods and properties |", members)
    before, _, after = re.split(r"(?<=<!-- names -->)|(?=<!-- /names -->)", PAGE.read_text())
    return {PAGE: "\n\n".join([before, *tables, after])}


def main() -> None:
    files = render() | render_page()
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
