"""Translates the usual regular expressions into programs for a backtracking matcher in native code.

Only the structure of a pattern is read here. RE2 says which characters each atom matches, and it keeps every
pattern that is not translated and every string on which the matcher takes more than linear time.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tailrace._src.core.tensor import Array


class Op(enum.IntEnum):
    """An instruction is one of these and an argument. Jumps are relative."""

    MATCH = 0
    # Takes a character of a set, which is a bit for each class of characters.
    ONE = 1
    # Goes on with the next instruction and, if that fails, jumps. The other does it the other way round.
    TRY_NEXT = 2
    TRY_JUMP = 3
    JUMP = 4
    # Notes the position as the start or the end of a group.
    SAVE = 5
    AT_START = 6
    AT_END = 7
    # Between a word and anything else.
    AT_BOUNDARY = 8
    # Takes all the characters of a set that it can. The next instruction is only there for its argument: the
    # characters before which it is worth stopping early.
    MANY = 9
    FOLLOWED_BY = 10


ASCII, MOST_CLASSES, MOST_GROUPS = 128, 62, 10
# A program's words: the set that a match can begin with, the set of the characters of words, and the number
# of ranges above ASCII; the class of each ASCII character; whether a search must look at each byte; each
# range's first code point and class; the code.
FIRST_SET, WORD_SET, RANGE_COUNT, CLASSES = range(4)
STOPS = CLASSES + ASCII
RANGES = STOPS + 256
_MOST_INSTRUCTIONS = 1000
_SURROGATES, _PAST_UNICODE = range(0xD800, 0xE000), 0x110000

_ESCAPE = r"\\(?:[pPx]\{[^}]*\}|[pP][A-Z]|x[0-9a-fA-F]{2}|[dDsSwWafnrtv]|[ -/:-@\[-`{-~])"
# After a hyphen, `[:` may be the end of a range and a colon.
_ATOM = re.compile(
    rf"\[\^?\]?(?:(?<!-)\[:\^?[a-z]+:\]|{_ESCAPE}|\[(?!:)|[^\\\[\]])*+\]|{_ESCAPE}|[^\\\[()|*+?{{^$]"
)
_REPEAT = re.compile(r"(?:([*+?])|\{(0|[1-9][0-9]{0,2})(,?)(0|[1-9][0-9]{0,2})?\})(\??)")
_FLAGS = re.compile(r"\(\?[is]+\)")
# With these, the code points at which a set changes cannot be read from the pattern.
_HIDES_RANGES = re.compile(r"\\[pPx]|\(\?s*i")
_ASSERTIONS = {
    "^": (Op.AT_START, 0),
    r"\A": (Op.AT_START, 0),
    "$": (Op.AT_END, 0),
    r"\z": (Op.AT_END, 0),
    r"\b": (Op.AT_BOUNDARY, 0),
}


class _Untranslatable(Exception):
    pass


class _Code(NamedTuple):
    """Instructions whose sets are still numbers of atoms, and the atoms that can take the first character."""

    instructions: list[tuple[Op, int]]
    first: frozenset[int] = frozenset()
    may_be_empty: bool = True

    def _expect_room_for(self, other: _Code) -> None:
        if len(self.instructions) + len(other.instructions) > _MOST_INSTRUCTIONS:
            raise _Untranslatable

    def then(self, other: _Code) -> _Code:
        self._expect_room_for(other)
        first = self.first | other.first if self.may_be_empty else self.first
        return _Code(self.instructions + other.instructions, first, self.may_be_empty and other.may_be_empty)

    def or_else(self, other: _Code) -> _Code:
        self._expect_room_for(other)
        mine, theirs = self.instructions, other.instructions
        both = [(Op.TRY_NEXT, len(mine) + 2), *mine, (Op.JUMP, len(theirs) + 1), *theirs]
        return _Code(both, self.first | other.first, self.may_be_empty or other.may_be_empty)

    def optional(self, is_lazy: bool) -> _Code:
        skip = Op.TRY_JUMP if is_lazy else Op.TRY_NEXT, len(self.instructions) + 1
        return _Code([skip, *self.instructions], self.first)

    def repeated(self, least: int, most: int | None, is_lazy: bool) -> _Code:
        # Matchers disagree on what a repetition of nothing does.
        if self.may_be_empty:
            raise _Untranslatable
        code = _Code([])
        if most is None and len(self.instructions) == 1 and not is_lazy:
            code = _Code([(Op.MANY, self.instructions[0][1]), (Op.FOLLOWED_BY, 0)], self.first)
        elif most is None:
            again = Op.TRY_NEXT if is_lazy else Op.TRY_JUMP, -len(self.instructions)
            code = self.then(_Code([again])).optional(is_lazy)
        for _ in range(least, most or 0):
            code = self.then(code).optional(is_lazy)
        for _ in range(least):
            code = self.then(code)
        return code


class _Parser:
    """Reads a pattern that RE2 has accepted."""

    def __init__(self, pattern: str) -> None:
        self.flags = flags[0] if (flags := _FLAGS.match(pattern)) else ""
        self.pattern, self.place = pattern, len(self.flags)
        self.atoms: dict[str, int] = {}
        self.groups = 0

    def _takes(self, text: str) -> bool:
        if is_there := self.pattern.startswith(text, self.place):
            self.place += len(text)
        return is_there

    def choice(self) -> _Code:
        code = self._sequence()
        while self._takes("|"):
            code = code.or_else(self._sequence())
        return code

    def _sequence(self) -> _Code:
        code = _Code([])
        while self.pattern[self.place : self.place + 1] not in ("", "|", ")"):
            item = self._item()
            if repeat := _REPEAT.match(self.pattern, self.place):
                self.place = repeat.end()
                item = item.repeated(*_bounds(repeat), is_lazy=bool(repeat[5]))
            code = code.then(item)
        return code

    def _item(self) -> _Code:
        for text, instruction in _ASSERTIONS.items():
            if self._takes(text):
                return _Code([instruction])
        if self._takes("(?:"):
            return self._group()
        if self._takes("("):
            number = self.groups = self.groups + 1
            if number >= MOST_GROUPS:
                return self._group()
            return _Code([(Op.SAVE, 2 * number)]).then(self._group()).then(_Code([(Op.SAVE, 2 * number + 1)]))
        if (atom := _ATOM.match(self.pattern, self.place)) is None:
            raise _Untranslatable
        self.place = atom.end()
        number = self.atoms.setdefault(atom[0], len(self.atoms))
        return _Code([(Op.ONE, number)], frozenset([number]), may_be_empty=False)

    def _group(self) -> _Code:
        code = self.choice()
        if not self._takes(")"):
            raise _Untranslatable
        return code


def _bounds(repeat: re.Match[str]) -> tuple[int, int | None]:
    sign, least, comma, most, _ = repeat.groups()
    if sign:
        return int(sign == "+"), 1 if sign == "?" else None
    if not comma and most:
        raise _Untranslatable
    if not comma:
        return int(least), int(least)
    return int(least), int(most) if most else None


def _range_starts(pattern: str) -> list[int]:
    """Return the first code point of each range above ASCII that all atoms treat alike, if that is known."""
    if _HIDES_RANGES.search(pattern):
        return []
    starts = {ASCII} | {ord(c) + after for c in pattern if ord(c) >= ASCII for after in (0, 1)}
    return sorted({_SURROGATES.stop if n in _SURROGATES else n for n in starts} - {_PAST_UNICODE})


def _following(instructions: Sequence[tuple[Op, int]], start: int) -> int:
    """Return the set of the characters before which a run may have to stop, so that the rest can match.

    Where the rest may be empty on no condition, the longest run does as well as any.
    """
    found, seen, waiting = 0, set(), [(start, False)]
    while waiting:
        if (state := waiting.pop()) in seen:
            continue
        seen.add(state)
        i, has_condition = state
        op, argument = instructions[i]
        if op is Op.MATCH and has_condition:
            return -1
        if op in (Op.ONE, Op.MANY):
            found |= argument
        if op in (Op.TRY_NEXT, Op.TRY_JUMP, Op.JUMP):
            waiting.append((i + argument, has_condition))
        if op not in (Op.ONE, Op.JUMP, Op.MATCH, Op.AT_END):
            waiting.append((i + 1, has_condition or op in (Op.AT_START, Op.AT_BOUNDARY)))
    return found


def translated(pattern: bytes, members: Callable[[bytes, Sequence[bytes]], list[bool]]) -> Array | None:
    """Return a pattern's program, if it can have one. `members` says which characters an atom matches."""
    try:
        parser = _Parser(pattern.decode())
        code = parser.choice()
    except (_Untranslatable, UnicodeDecodeError, RecursionError):
        return None
    starts = _range_starts(parser.pattern)
    characters = [chr(n).encode() for n in (*range(ASCII), *starts)]
    atoms = [*(parser.flags + atom for atom in parser.atoms), r"\w"]
    # A class has the characters that the same atoms match.
    classes: dict[tuple[bool, ...], int] = {}
    answers = zip(*(members(atom.encode(), characters) for atom in atoms))
    class_of = [classes.setdefault(answer, len(classes)) for answer in answers]
    if len(classes) > MOST_CLASSES:
        return None
    sets = [sum(answer[i] << number for answer, number in classes.items()) for i in range(len(atoms))]
    first = -1 if code.may_be_empty else 0
    for atom in code.first:
        first |= sets[atom]
    words = [first, sets[-1], len(starts), *class_of[:ASCII]]
    words += [first >> number & 1 for number in class_of[:ASCII]] + [1] * (256 - ASCII)
    # The zero after a text's last byte ends the search.
    words[STOPS] = 1
    for pair in zip(starts, class_of[ASCII:]):
        words += pair
    instructions = [(op, sets[x] if op in (Op.ONE, Op.MANY) else x) for op, x in code.instructions]
    instructions.append((Op.MATCH, 0))
    for i, (op, argument) in enumerate(instructions):
        words += op, _following(instructions, i) if op is Op.FOLLOWED_BY else argument
    return np.array(words, np.int64)
