"""Regular expressions on UTF-8 bytes. RE2 runs them, as in TensorFlow, so a match takes linear time."""

from __future__ import annotations

import functools
import re
from typing import Any

from tailrace._src.core import errors

_ESCAPE = re.compile(rb"\\(.?)", re.DOTALL)
# One character, or one byte that is not part of any.
_CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|.?", re.DOTALL
)


def _shown(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


@functools.lru_cache(maxsize=256)
def _compiled(pattern: bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise errors.invalid(f"Invalid pattern: {_shown(pattern)}, error: {_shown(error.args[0])}") from None


@functools.lru_cache(maxsize=256)
def _template(rewrite: bytes, groups: int) -> list[bytes | int]:
    """Return the parts of a rewrite: text, and the numbers of groups."""
    parts: list[bytes | int] = []
    for i, part in enumerate(_ESCAPE.split(rewrite)):
        if i % 2 == 0 or part == b"\\":
            parts.append(part)
        elif part.isdigit() and int(part) <= groups:
            parts.append(int(part))
        else:
            advice = "A backslash must precede another or a group's number."
            raise errors.invalid(f"Invalid rewrite: {_shown(rewrite)}. {advice}")
    return parts


def full_match(data: bytes, pattern: bytes) -> bool:
    """Whether the pattern matches all of `data`."""
    return _compiled(pattern).fullmatch(data) is not None


def replace(data: bytes, pattern: bytes, rewrite: bytes, everywhere: bool) -> bytes:
    r"""Replace matches by `rewrite`, in which `\0` to `\9` stand for the match and its groups.

    The `sub` of RE2's Python module follows Python's rules for empty matches, and TensorFlow does not.
    """
    expression = _compiled(pattern)
    template = _template(rewrite, expression.groups)
    pieces, position, previous_end = [], 0, -1
    while match := expression.search(data, position):
        start, end = match.span()
        if end != previous_end:
            pieces.append(data[position:start])
            pieces += [part if isinstance(part, bytes) else match[part] or b"" for part in template]
            position = previous_end = end
            if not everywhere:
                break
        elif position == len(data):
            break
        else:
            # An empty match that touches the match before it does not count.
            pieces.append(_CHARACTER.match(data, position)[0])  # type: ignore[index]
            position += len(pieces[-1])
    return b"".join([*pieces, data[position:]])
