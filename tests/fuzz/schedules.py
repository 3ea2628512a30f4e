"""Random valid schedules, to stand in for `schedule.choose`. Any of them must give the right result."""

import itertools

from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir.schedule import Level, Mode, Schedule
from tailrace._src.native.transform import schedule  # noqa: F401 (callers replace its `choose`)
from tailrace._src.native.transform.stencils import jammable

# Enough that threads share even a small nest.
_WORK = 100_000
_MOST_COPIES = 12
_LONGEST_STAGED = 64


def _split(random, axis, last):
    """Return the levels of one loop, outermost first."""
    levels = [last]
    for _ in range(random.choice([0, 0, 1, 1, 2])):
        levels.insert(0, Level(axis, Mode.SERIAL, levels[0].step * random.choice([2, 3, 4, 5])))
    return levels


def _interleaved(random, nest, queues):
    """Merge the loops' levels in any order that the nest allows."""

    def waits_for(axis, other):
        if (axis in nest.reduced) != (other in nest.reduced):
            return axis in nest.reduced
        is_ordered = axis in nest.ordered and other in nest.ordered and other < axis
        return is_ordered or ex.loops_of(nest.extents[axis]) >> other & 1

    levels = []
    while queues := {axis: queue for axis, queue in queues.items() if queue}:
        ready = [axis for axis in queues if not any(waits_for(axis, other) for other in queues)]
        levels.append(queues[random.choice(ready)].pop(0))
    return levels


def _staged(nest, levels):
    """Return the loads that can be staged, if the last two levels make a small tile."""
    if len(levels) < 2:
        return ()
    *outer, down, across = levels
    sizes = dict(enumerate(nest.extents)) | {level.axis: level.step for level in outer}
    is_small = all(type(sizes[x.axis]) is int and sizes[x.axis] <= _LONGEST_STAGED for x in (down, across))
    is_tile = down == Level(down.axis) and across.mode is Mode.VECTOR and is_small
    return tuple(nest.crossing_loads(down.axis, across.axis)) if is_tile else ()


def any_valid(random, nest, depth):
    axes = range(depth, len(nest.extents))
    last = {axis: Level(axis) for axis in axes}
    squares = nest.transposed_loops() if not depth and random.random() < 0.5 else None
    if not squares and (vectors := list(filter(nest.can_vectorise, axes))) and random.random() < 0.8:
        axis = random.choice(vectors)
        last[axis] = Level(axis, Mode.VECTOR, random.choice([2, 4, 8, 16, 32]))
    queues = {axis: _split(random, axis, last[axis]) for axis in axes}
    inner = [queues[axis].pop()._replace(mode=Mode.TRANSPOSED) for axis in squares or ()]
    split = [axis for axis in axes if queues[axis][1:] and last[axis].mode is Mode.SERIAL]
    if jammed := [axis for axis in split if jammable(nest, axis)]:
        inner = [queues[random.choice(jammed)].pop()._replace(mode=Mode.JAMMED)]
    across = [axis for axis in axes if last[axis].mode is Mode.VECTOR]
    for rows, row in itertools.product(across, axes):
        if nest.can_interleave(rows, row) and random.random() < 0.7:
            inner, queues[row] = [queues[rows].pop(), Level(row, Mode.INTERLEAVED)], []
    levels, sizes = [Level(axis, Mode.PARALLEL) for axis in range(depth)], {}
    may_share, copies = not depth, 1
    for axis, mode, step in _interleaved(random, nest, queues):
        size = sizes.get(axis, nest.extents[axis])
        is_free = axis not in (*sizes, *nest.reduced, *nest.ordered) and mode is Mode.SERIAL
        may_share = may_share and is_free and random.random() < 0.7
        unrolled = copies * -(-size // step) if type(size) is int else None
        if may_share:
            mode = Mode.PARALLEL
        elif mode is Mode.SERIAL and unrolled and unrolled <= _MOST_COPIES and random.random() < 0.5:
            mode, copies = Mode.UNROLLED, unrolled
        sizes[axis] = step
        levels.append(Level(axis, mode, step))
    staged = _staged(nest, levels) if not depth and not inner else ()
    return Schedule((*levels, *inner), _WORK, is_masked=random.random() < 0.3, staged=staged)
