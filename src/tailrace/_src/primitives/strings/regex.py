"""Regular expressions on UTF-8 bytes. They mean what RE2 says, as in TensorFlow, and take linear time."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tailrace._src.core import errors, late
from tailrace._src.core.tensor import Array
from tailrace._src.primitives.strings import kernels, regex_programs
from tailrace._src.primitives.strings.kernels import Outcome

_ESCAPE = re.compile(rb"\\(.?)", re.DOTALL)
# One character, or one byte that is not part of any.
_CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|.?", re.DOTALL
)
# One search by way of RE2's Python module takes as long as so many simple functions of a string.
_SEARCH_WORK = 24
# A guess at how far apart the matches in a text are. Each takes a search.
_BYTES_PER_MATCH = 32
# Translating a pattern takes about so many searches.
_WORTH_TRANSLATING = 512
# The kernel leaves a string whose result is longer than this, and so many times the first string.
_LEAST_ROOM, _ROOM_FACTOR = 2**16, 4


def _shown(text: bytes) -> str:
    return text.decode(errors="backslashreplace")


@functools.lru_cache(maxsize=256)
def _compiled(pattern: bytes) -> Any:
    re2 = late.imported("re2")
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


def _members(atom: bytes, characters: Sequence[bytes]) -> list[bool]:
    return [full_match(character, atom) for character in characters]


class _Translation:
    """A pattern's program for the kernels."""

    def __init__(self, pattern: bytes) -> None:
        _compiled(pattern)
        self.pattern, self.searches = pattern, 0

    @functools.cached_property
    def program(self) -> Array | None:
        return regex_programs.translated(self.pattern, _members)


_translation = functools.lru_cache(maxsize=256)(_Translation)


def _program(searches: int, patterns: Array, *others: Array) -> Array | None:
    """Return the operand for a kernel, if that pays and all strings have the same pattern and the like."""
    count = len(patterns)
    if not kernels.pays(searches * _SEARCH_WORK) or any(
        x.tolist().count(x[0]) < count for x in (patterns, *others)
    ):
        return None
    translation = _translation(patterns[0])
    translation.searches += searches
    if translation.searches < _WORTH_TRANSLATING or translation.program is None:
        return None
    return kernels.table(translation.program)


def match_all(texts: Array, patterns: Array) -> Outcome | None:
    """Do what `full_match` does for vectors, if a kernel can."""
    program = _program(len(texts), patterns)
    return None if program is None else kernels.run("full_match", bool, texts, program)


@functools.lru_cache(maxsize=256)
def _rewrite_words(rewrite: bytes, groups: int) -> Array:
    parts = [part if isinstance(part, bytes) else [-1 - part] for part in _template(rewrite, groups)]
    words = [word for part in parts for word in part]
    return kernels.table(np.array([len(words), *words], np.int64))


def replace_all(texts: Array, patterns: Array, rewrites: Array, everywhere: bool) -> Outcome | None:
    """Do what `replace` does for vectors, if a kernel can."""
    program = _program(len(texts) * (2 + len(texts[0]) // _BYTES_PER_MATCH), patterns, rewrites)
    if program is None:
        return None
    rewrite = _rewrite_words(rewrites[0], _compiled(patterns[0]).groups)
    output = np.empty(_LEAST_ROOM + _ROOM_FACTOR * len(texts[0]), np.uint8)
    return kernels.run(
        "replace", object, texts, program, rewrite, everywhere, kernels.table(output), len(output)
    )
