"""Writes to objects, dicts and enclosing functions under tensor control flow."""

import collections
import copy
import dataclasses
import types

import pytest
from support.parity import agrees

import tailrace as tf

c = tf.constant
COUNTS = (0, 1, 4)
SIGNS = (-3, 0, 4)


class Meter:
    def __init__(self):
        self.total, self.count, self.seen = 0.0, 0, []

    def add(self, value):
        if value > 1:
            self.total += value
            self.seen.append(value)
        self.count += 1

    @property
    def mean(self):
        return self.total / self.count

    @mean.setter
    def mean(self, value):
        self.total = value * self.count if value > 0 else 0.0


@agrees(1, 4)
def test_a_callee_writes_attributes(n):
    meter = Meter()
    for i in tf.range(n):
        for j in tf.range(i + 1):
            meter.add(tf.cast(j, tf.float32))
    before = meter.mean
    meter.mean = before - 0.5
    return before, meter.total, meter.seen


@agrees(*COUNTS)
def test_objects_made_inside_need_no_merging(n):
    total = 0.0
    for i in tf.range(n):
        meter = Meter()
        meter.add(tf.cast(i, tf.float32))
        parts = dict(a=meter.total)  # noqa: C408
        parts["b"] = 1.0
        total += sum(parts.values())
    return total


@dataclasses.dataclass(slots=True)
class Slotted:
    value: object = 0
    log: list = dataclasses.field(default_factory=list)


@agrees(*SIGNS)
def test_objects_of_every_make(x):
    objects = [Slotted(), types.SimpleNamespace(value=1), copy.deepcopy(Slotted(2)), tf.Module()]
    objects[3].value = 3
    if x > 0:
        for item in objects:
            item.value += x
        objects[0].log.append(x)
        objects[2].log.append(x)
        setattr(objects[1], "value", 50)  # noqa: B010
    return [item.value for item in objects], objects[0].log, objects[2].log


@agrees(*SIGNS)
def test_an_attribute_set_on_one_path(x):
    o = Meter()
    if x > 0:
        o.bonus = x
    found = hasattr(o, "bonus"), getattr(o, "bonus", -1)
    return found, o.bonus if x >= 0 else 0


@agrees(*SIGNS)
def test_a_key_set_on_one_path(x):
    d = {"a": 1}
    if x > 0:
        d["b"] = x
    else:
        del d["a"]
    return "b" in d, d.get("b", -1), d.get("a"), d["b"] if x >= 0 else 0


@agrees(*COUNTS)
def test_dict_methods(n):
    d, counts, groups = {"a": 0}, collections.defaultdict(int), collections.defaultdict(list)
    tally = collections.Counter()
    for i in tf.range(n):
        d.update(a=d["a"] + i)
        counts["odd" if i % 2 == 1 else "even"] += 1
        groups["all"].append(i)
        tally["n"] += 2
    return d, counts["odd"], counts["even"], groups["all"], tally["n"]


@agrees(*COUNTS)
def test_nonlocals(n):
    calls, last = 0, None

    def note(value):
        nonlocal calls, last
        calls += 1
        if value % 2 == 1:
            last = value

    for i in tf.range(n):
        note(i)
    if n > 2:
        note(c(11))
    return calls, last


def make_counter():
    count = 0

    def bump():
        nonlocal count
        count += 1
        return count

    return bump


@agrees(*COUNTS)
def test_the_nonlocal_of_a_finished_call(n):
    bump = make_counter()
    while bump() < n:
        inner = make_counter()
        inner()
    return bump()


@agrees(*SIGNS)
def test_writing_through_a_chosen_object(x):
    a, b = Meter(), Meter()
    chosen = a if x > 0 else b
    chosen.add(c(5.0))
    chosen.count += 10
    return a.total, b.total, a.count, b.count


@agrees(*SIGNS)
def test_writing_through_a_chosen_list(x):
    low, high = [], [c(1)]
    (high if x > 0 else low).append(x)
    return low, high


@agrees(*COUNTS)
def test_swapping_buffers(n):
    old, fresh = [c(1), c(2)], [c(0), c(0)]
    for _ in tf.range(n):
        fresh[0], fresh[1] = old[1], old[0] + old[1]
        old, fresh = fresh, old
    return old, fresh


@agrees(*COUNTS)
def test_a_window(n):
    window = collections.deque([0, 0, 0], maxlen=3)
    for i in tf.range(n):
        window.append(i)
    return list(window)


def test_choosing_a_variable():
    a, b = tf.Variable(1.0), tf.Variable(10.0)

    @tf.function
    def bump(x):
        chosen = a if x > 0 else b
        chosen.assign_add(1.0)
        return chosen * 2

    assert [float(bump(c(x))) for x in (1, -1, -1)] == [4.0, 22.0, 24.0]
    assert (float(a), float(b)) == (2.0, 12.0)


def test_a_model_builds_itself_inside_a_loop():
    class Lazy(tf.Module):
        def __init__(self):
            self.w, self.built = None, False

        def __call__(self, x):
            if self.w is None:
                self.w = tf.Variable(2.0)
            if not self.built:
                self.rank, self.built = x.shape.rank, True
            return x * self.w

    model = Lazy()

    @tf.function
    def run(x, n):
        for _ in tf.range(n):
            x = model(x)
        return x

    assert float(run(c(1.0), c(3))) == 8.0
    assert (model.built, model.rank, float(model.w)) == (True, 0, 2.0)


def test_an_attribute_that_the_trace_sets_first_is_its_own():
    holder = Meter()

    @tf.function
    def run(n):
        holder.total = 0
        for i in tf.range(n):
            holder.total += i
        return holder.total

    assert [int(run(c(n))) for n in (4, 2)] == [6, 1]


COUNTER = 0


def writers():
    meter, table, items, calls, numbers = Meter(), {"a": 0}, [], 0, {1}

    def attribute(x):
        meter.count += 1

    def entry(x):
        table["a"] = x

    def item(x):
        items.append(x)

    def enclosing(x):
        nonlocal calls
        calls += 1

    def global_(x):
        global COUNTER
        COUNTER = 5

    def member(x):
        numbers.add(2)

    def state():
        return meter.count, table, items, calls, COUNTER, numbers

    return [
        pytest.param(f, state, id=f.__name__) for f in (attribute, entry, item, enclosing, global_, member)
    ]


@pytest.mark.parametrize(("write", "state"), writers())
@pytest.mark.parametrize("in_loop", [False, True])
def test_a_write_to_an_older_object_is_refused_and_undone(write, state, in_loop):
    @tf.function
    def run(x):
        if in_loop:
            for i in tf.range(x):
                write(i)
        elif x > 0:
            write(x)

    with pytest.raises(TypeError, match=r"(?s)existed before.*tf\.Variable.*test_writes\.py"):
        run(c(1))
    assert state() == (0, {"a": 0}, [], 0, 0, {1})


def test_writes_before_an_error_stay_and_finally_runs():
    log = tf.Variable(0)

    @tf.function
    def run(n):
        try:
            for i in tf.range(n):
                log.assign_add(1)
                if i == 2:
                    raise LookupError(f"stopped at {i} of {n:03d}", i)
        finally:
            log.assign_add(100)

    with pytest.raises(LookupError) as caught:
        run(c(9))
    assert caught.value.args[0] == "stopped at 2 of 009" and int(caught.value.args[1]) == 2
    assert "raise LookupError" in caught.value.__notes__[0]
    assert int(log) == 103
    run(c(2))
    assert int(log) == 205


def test_writes_before_an_unconditional_raise_stay():
    log = tf.Variable(0)

    @tf.function
    def run(x):
        log.assign_add(x)
        if x < 0:
            raise KeyError("negative")
        raise ValueError("always")

    for x, kind, total in (5, ValueError, 5), (-1, KeyError, 4), (2, ValueError, 6):
        with pytest.raises(kind):
            run(c(x))
        assert int(log) == total


@agrees(*COUNTS)
def test_setdefault(n):
    groups = {}
    for i in tf.range(n + 1):
        groups.setdefault("all", []).append(i)
    known = {"all": groups["all"], "none": []}
    return list(map(len, known.values()))


@agrees((0, 0), (0, 1), (1, 0), (1, 1))
def test_an_object_is_replaced_and_then_changed(a, b):
    meter = Meter()
    meter.count = 5
    if a > 0:
        if b > 0:
            meter = Meter()
        meter.add(c(2.0))
    else:
        meter.count += 10
    return meter.count, meter.seen


def test_finally_runs_before_an_error_of_pythons():
    log = tf.Variable(0)

    @tf.function
    def pick(i):
        try:
            return [1, 2][i]
        finally:
            log.assign_add(1)

    with pytest.raises(IndexError):
        pick(c(2))
    assert (int(pick(c(1))), int(log)) == (2, 2)


@agrees(*COUNTS)
def test_a_dict_with_keys_on_some_paths_is_returned(n):
    d = {"n": n, "one": 1}
    for i in tf.range(n):
        d["last"] = i, 2
    return d


@agrees(*COUNTS)
def test_attributes_of_a_local_class(n):
    class Counted:
        count = 0

    o = Counted()
    for _ in tf.range(n):
        o.count += 1
        Counted.count += 10
    return o.count, Counted().count


@agrees((0, 0), (0, 1), (1, 0), (1, 1))
def test_a_chosen_list_among_other_options(a, b):
    first, second = [c(1)], [c(2)]
    chosen = first if a > 0 else second
    maybe = chosen if b > 0 else None
    either = [chosen, "text"][b]
    first[0] = c(7)
    if a > b:
        either = None
    return either, first, maybe is None
