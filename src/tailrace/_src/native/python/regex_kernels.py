"""A backtracking matcher for the programs of `primitives/strings/regex_programs.py`.

It leaves a string to RE2 if that is not valid UTF-8, or needs too many steps or too much room.
"""

from __future__ import annotations

from tailrace._src.native.jit.builder import I64, V
from tailrace._src.native.python.string_elements import BYTE, Element, Text, advance, while_
from tailrace._src.primitives.strings import regex_programs as programs
from tailrace._src.primitives.strings.regex_programs import ASCII, Op

# Steps that a string may take: for each of its bytes, and besides. This keeps the time linear.
_STEPS_PER_BYTE, _SPARE_STEPS = 64, 1024
# The words of the alternatives that wait on the stack. Each has two.
_STACK_WORDS = 4096
_UNSET = -1


class _Matcher:
    """Runs a program on one string."""

    def __init__(self, e: Element, text: Text, program: V) -> None:
        self.e, self.k, self.text, self.program = e, e.k, text, program
        self.range_count = program[programs.RANGE_COUNT]
        self.code = program.at(programs.RANGES + 2 * self.range_count, I64)
        # Where each group starts and ends. A failed attempt restores them.
        self.groups = e.k.alloca(I64, 2 * programs.MOST_GROUPS)
        self._stack = e.k.alloca(I64, _STACK_WORDS)
        self._steps = e.k.slot(text.length * _STEPS_PER_BYTE + _SPARE_STEPS)
        self.clear_groups()

    def clear_groups(self) -> None:
        self.groups.store_words([_UNSET] * (2 * programs.MOST_GROUPS))

    def character(self, place: V) -> tuple[V, V]:
        """Return the bit of the class of the character at a place before the end, and the place after it."""
        e, k, lead = self.e, self.k, self.text.byte(place).to(I64)
        number, after = k.slot(0), k.slot(place + 1)
        with k.when(lead >= ASCII, rare=True) as otherwise:
            e.leave_if(self.range_count.eq(0) | (lead < 0xC2) | (lead > 0xF4))
            more = 1 + (lead >= 0xE0).to(I64) + (lead >= 0xF0).to(I64)
            point = k.slot(lead & (k.value(0x3F) >> more))
            with k.loop(0, more):
                # The zero after the last byte stops this.
                byte = self.text.byte(after.get()).to(I64)
                e.leave_if((byte & 0xC0).ne(0x80))
                point.set((point.get() << 6) | (byte & 0x3F))
                advance(after)
            least = k.select(more.eq(3), 0x10000, k.select(more.eq(2), 0x800, ASCII))
            is_surrogate = (point.get() >> 11).eq(0xD800 >> 11)
            e.leave_if((point.get() < least) | (point.get() > 0x10FFFF) | is_surrogate)
            with k.loop(0, self.range_count) as i:
                pair = self.program.at(programs.RANGES + 2 * i, I64)
                number.set(k.select(point.get() >= pair[0], pair[1], number.get()))
            otherwise()
            number.set(self.program[programs.CLASSES + lead])
        return 1 << number.get(), after.get()

    def _is_word(self, place: V) -> V:
        byte = self.text.byte(self.k.max(place, 0)).to(I64)
        bit = 1 << self.program[programs.CLASSES + (byte & (ASCII - 1))]
        return (place >= 0) & (byte < ASCII) & (bit & self.program[programs.WORD_SET]).ne(0)

    def match_at(self, start: V, is_whole: bool) -> V:
        """Return the end of the match that begins at a place, or a negative number."""
        e, k, stack, length = self.e, self.k, self._stack, self.text.length
        counter, place, depth = k.slot(0), k.slot(start), k.slot(0)
        top, failure, end = k.label(), k.label(), k.label()

        def push(first: V, second: V) -> None:
            e.leave_if(depth.get().eq(_STACK_WORDS))
            stack.at(depth.get(), I64).store_words([first, second])
            advance(depth, 2)

        def go_on(by: V | int = 1) -> None:
            advance(counter, by)
            k.jump(top)

        def require(condition: V) -> None:
            k.jump_if(~condition, failure)
            go_on()

        k.jump(top, top)
        advance(self._steps, -1)
        e.leave_if(self._steps.get() < 0)
        instruction, here = self.code.at(2 * counter.get(), I64), place.get()
        op, argument = instruction[0], instruction[1]
        with k.when(op.eq(Op.ONE)):
            k.jump_if(here.eq(length), failure)
            bit, after = self.character(here)
            place.set(after)
            require((bit & argument).ne(0))
        with k.when(op.eq(Op.MANY)):
            followers = instruction[3]
            with k.forever() as done:
                k.jump_if(place.get().eq(length), done)
                bit, after = self.character(place.get())
                k.jump_if((bit & argument).eq(0), done)
                with k.when((bit & followers).ne(0)):
                    push(counter.get() + 2, place.get())
                place.set(after)
            advance(self._steps, here - place.get())
            go_on(2)
        with k.when(op.eq(Op.TRY_JUMP)):
            push(counter.get() + 1, here)
            go_on(argument)
        with k.when(op.eq(Op.TRY_NEXT)):
            push(counter.get() + argument, here)
            go_on()
        with k.when(op.eq(Op.MATCH)):
            if is_whole:
                k.jump_if(here.ne(length), failure)
            k.jump(end)
        with k.when(op.eq(Op.JUMP)):
            go_on(argument)
        with k.when(op.eq(Op.SAVE)):
            push(-argument, self.groups[argument])
            self.groups[argument] = here
            go_on()
        with k.when(op.eq(Op.AT_BOUNDARY)):
            require(self._is_word(here - 1) ^ self._is_word(here))
        require(here.eq(k.select(op.eq(Op.AT_START), 0, length)))

        k.jump(failure, failure)
        place.set(_UNSET)
        k.jump_if(depth.get().eq(0), end)
        advance(depth, -2)
        waiting, value = stack[depth.get()], stack[depth.get() + 1]
        with k.when(waiting < 0):
            self.groups[-waiting] = value
            k.jump(failure)
        counter.set(waiting)
        place.set(value)
        k.jump(top, end)
        return place.get()


def full_match(e: Element, x: V, program: V) -> None:
    end = _Matcher(e, e.text(x), program).match_at(e.k.value(0), is_whole=True)
    e.give((end >= 0).to(BYTE))


def replace(e: Element, x: V, program: V, rewrite: V, everywhere: V, output: V, room: V) -> None:
    """`rewrite` has its length, and then bytes and `-1 - number` for groups. `output` has `room` bytes."""
    k, text = e.k, e.text(x)
    matcher, first_set = _Matcher(e, text, program), program[programs.FIRST_SET]
    place, copied, written, last_end = k.slot(0), k.slot(0), k.slot(0), k.slot(_UNSET)

    def reserve(count: V | int) -> V:
        target = output.at(written.get())
        advance(written, count)
        e.leave_if(written.get() > room[0])
        return target

    def append(start: V, end: V) -> None:
        k.copy(reserve(end - start), text.data.at(start), end - start)

    def is_passed(at: V) -> V:
        return program[programs.STOPS + text.byte(at).to(I64)].eq(0)

    with k.forever() as done:
        after = k.slot(0)
        with k.forever() as found:
            with while_(k, lambda: is_passed(place.get())):
                advance(place)
            k.jump_if(place.get().eq(text.length), found)
            bit, following = matcher.character(place.get())
            after.set(following)
            k.jump_if((bit & first_set).ne(0), found)
            place.set(following)
        start = place.get()
        end = matcher.match_at(start, is_whole=False)
        # An empty match that touches the match before it does not count.
        with k.when((end >= 0) & end.ne(last_end.get())) as otherwise:
            append(copied.get(), start)
            matcher.groups.store_words([start, end])
            with k.loop(1, rewrite[0] + 1) as i, k.when(rewrite[i] >= 0) as for_group:
                reserve(1).store(rewrite[i].to(BYTE))
                for_group()
                span = matcher.groups.at(2 * ~rewrite[i], I64)
                with k.when(span[1] > span[0]):
                    append(span[0], span[1])
            for slot in (place, copied, last_end):
                slot.set(end)
            k.jump_if(everywhere[0].eq(0), done)
            otherwise()
            k.jump_if(start.eq(text.length), done)
            place.set(after.get())
        with k.when(end >= 0):
            matcher.clear_groups()
    with k.when(last_end.get() < 0) as otherwise:
        e.give_same(text)
        otherwise()
        append(copied.get(), text.length)
        e.give_new(written.get(), output)
