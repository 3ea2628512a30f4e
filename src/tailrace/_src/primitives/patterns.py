"""RE2's regular expressions, which TensorFlow uses, translated for Python's `re`."""

from __future__ import annotations

import functools
import itertools
import re
import sys
import unicodedata
import warnings
from collections.abc import Iterable

from tailrace._src.core import errors

_POSIX = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "ascii": r"\x00-\x7f",
    "blank": r"\t ",
    "cntrl": r"\x00-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": r"!-/:-@\[-`{-~",
    "space": r"\t-\r ",
    "upper": "A-Z",
    "word": "0-9A-Za-z_",
    "xdigit": "0-9A-Fa-f",
}
# In RE2 these match only ASCII.
_PERL = {"d": _POSIX["digit"], "s": r"\t\n\f\r ", "w": _POSIX["word"]}
_ESCAPE = r"\\[pP](?:\{[^}]*\}|.)|\\x\{[0-9a-fA-F]+\}|\\."
_CLASS_PART = re.compile(rf"\[:\^?[a-z]+:\]|{_ESCAPE}|.", re.DOTALL)
_PART = re.compile(
    rf"\\Q.*?(?:\\E|\Z)|{_ESCAPE}|\[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]"
    r"|\(\?[a-zA-Z-]*[:)]|\(\?<?[=!]|\(\?<|.",
    re.DOTALL,
)
# A byte that is not UTF-8 is decoded as one of these, and nothing matches it.
_VALID = r"(?![\udc80-\udcff])"


def _ranges(codes: Iterable[int]) -> str:
    runs = (
        [code for _, code in run] for _, run in itertools.groupby(enumerate(codes), lambda p: p[1] - p[0])
    )
    return "".join(rf"\U{run[0]:08x}-\U{run[-1]:08x}" for run in runs)


@functools.cache
def _category(name: str) -> str:
    every = range(sys.maxunicode + 1)
    found = _ranges(
        code for code in every if name == "Any" or unicodedata.category(chr(code)).startswith(name)
    )
    if not name or not found:
        raise re.error(f"{name!r} is not a Unicode general category; scripts are not supported")
    return found


@functools.cache
def _complement(members: str) -> str:
    inside = re.compile(f"[{members}]").match
    return _ranges(code for code in range(sys.maxunicode + 1) if not inside(chr(code)))


def _named_class(part: str) -> tuple[str, bool] | None:
    """If `part` names a class of characters, return its members and whether it is negated."""
    if part.startswith("[:") and part.strip("[:^]") in _POSIX:
        return _POSIX[part.strip("[:^]")], part[2] == "^"
    if part[:2] in (r"\p", r"\P"):
        return _category(part[2:].strip("{^}")), (part[1] == "P") != ("^" in part)
    if part[0] == "\\" and part[1:].lower() in _PERL:
        return _PERL[part[1].lower()], part[1].isupper()
    return None


def _literal(part: str) -> str:
    return rf"\U{int(part[3:-1], 16):08x}" if part.startswith(r"\x{") else part


def _bracket(part: str) -> str:
    members = []
    for item in _CLASS_PART.findall(part[1:-1]):
        if named := _named_class(item):
            members.append(_complement(named[0]) if named[1] else named[0])
        else:
            members.append(re.escape(item) if item in "[]" else _literal(item))
    return f"(?:{_VALID}[{''.join(members)}])"


def _translate(pattern: str) -> str:
    # For each open group: whether `$` matches at line ends, and the flag groups that close with it.
    multiline, pending, result = [False], [list[str]()], []
    for part in _PART.findall(pattern):
        if flags := re.fullmatch(r"\(\?([a-zA-Z]*)-?([a-zA-Z]*)([:)])", part):
            on = "m" in flags[1] or (multiline[-1] and "m" not in flags[2])
            if flags[3] == ":":
                multiline.append(on)
                pending.append([])
            else:
                # Python sets flags only for a whole group, so one is opened for the rest of this group.
                multiline[-1], part = on, part[:-1] + ":"
                pending[-1].append(part)
        elif re.fullmatch(r"\(\?<?[=!]", part):
            raise re.error("RE2 has no lookahead or lookbehind")
        elif part in ("(", "(?<"):
            multiline.append(multiline[-1])
            pending.append([])
            part = part.replace("?", "?P")
        elif part == ")" and len(pending) > 1:
            multiline.pop()
            part += ")" * len(pending.pop())
        elif part == "|":
            part = ")" * len(pending[-1]) + "|" + "".join(pending[-1])
        elif part == r"\z" or (part == "$" and not multiline[-1]):
            part = r"\Z"
        elif part in (r"\b", r"\B"):
            part = f"(?a:{part})"
        elif part.startswith(r"\Q"):
            part = re.escape(part[2:].removesuffix(r"\E"))
        elif part == ".":
            part = f"(?:{_VALID}.)"
        elif part[0] == "[" and len(part) > 1:
            part = _bracket(part)
        elif named := _named_class(part):
            part = f"(?:{_VALID}[{'^' * named[1]}{named[0]}])"
        result.append(_literal(part))
    return "".join(result) + ")" * len(pending[0])


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


@functools.lru_cache(maxsize=256)
def compiled(pattern: bytes) -> re.Pattern[str]:
    """Return Python's form of a pattern."""
    try:
        # Python warns of sequences in a class, such as "&&", that it may one day give a meaning.
        with warnings.catch_warnings(action="ignore", category=FutureWarning):
            return re.compile(_translate(_text(pattern)))
    except re.error as error:
        raise errors.invalid(f"Invalid pattern: {_text(pattern)}, error: {error.msg}") from None


def full_match(data: bytes, pattern: bytes) -> bool:
    """Whether the pattern matches all of `data`."""
    return compiled(pattern).fullmatch(_text(data)) is not None


def replace(data: bytes, pattern: bytes, rewrite: bytes, everywhere: bool) -> bytes:
    r"""Replace matches by `rewrite`, in which `\0` to `\9` stand for the match and its groups."""
    expression, template, previous_end = compiled(pattern), _text(rewrite), -1
    escapes = re.findall(r"\\(.?)", template, re.DOTALL)
    if any(
        escape != "\\" and escape not in list("0123456789")[: expression.groups + 1] for escape in escapes
    ):
        raise errors.invalid(
            f"Invalid rewrite: {template}. A backslash must precede another or a group's number."
        )

    def rewritten(match: re.Match[str]) -> str:
        nonlocal previous_end
        # RE2 skips an empty match that touches the match before it.
        touches, previous_end = match.end() == previous_end, match.end()
        if touches:
            return ""
        return re.sub(r"\\(.)", lambda e: "\\" if e[1] == "\\" else match[int(e[1])] or "", template)

    return expression.sub(rewritten, _text(data), count=0 if everywhere else 1).encode(
        errors="surrogateescape"
    )
