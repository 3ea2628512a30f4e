"""A dict whose order differs by path can be used in every way that does not show the order."""

import copy

import pytest
from support.parity import agrees

import tailrace as tf


def by_display(n):
    return {"a": n, "b": 2} if n else {"b": 3, "a": n}


def by_writes(n):
    d = {}
    if n:
        d["a"], d["b"] = n, 2
    else:
        d["b"], d["a"] = 3, n
    return d


def by_filling(n):
    d = {}
    if n:
        d["a"] = n
    d["b"], d["a"] = 2, n
    return d


def by_moving(n):
    d = {"a": n, "b": 2}
    if n:
        d["a"] = d.pop("a")
    return d


def by_loop(n):
    d = {"a": n, "b": 2}
    for _ in tf.range(n):
        d = {"b": d["b"], "a": d["a"]}
    return d


def updated(d, other):
    d.update(other)
    return d


def merged(d, other):
    d |= other
    return d


MAKERS = [by_display, by_writes, by_filling, by_moving, by_loop]


@pytest.mark.parametrize("make", MAKERS)
def test_uses_that_hide_the_order(make):
    def use(n):
        d = make(n)
        return d["a"], len(d), [d[key] for key in sorted(d)], sorted(d.keys()), tf.nest.flatten(d)

    agrees(0, 1)(use)()


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize(
    "show",
    [
        list,
        lambda d: [*d.values()],
        lambda d: next(iter(d)),
        lambda d: d.popitem(),
        lambda d: [d],
        lambda d: list(dict(d)),
        lambda d: list({**d}),
        lambda d: list(d | {}),
        lambda d: list(copy.copy(d)),
        lambda d: list(updated({}, d)),
        lambda d: list(merged({}, d)),
    ],
)
def test_uses_that_show_it_are_refused(make, show):
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError, match="order of this dict"):
        tf.function(lambda n: show(make(n)))(tf.constant(0))


@agrees(0, 1)
def test_the_same_order_on_every_path(n):
    d = {"first": 0}
    if n:
        d["a"], d["b"] = n, 2
    else:
        d["a"], d["b"], d["first"] = 3, n, 1
    return list(d.values())
