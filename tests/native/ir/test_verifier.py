"""The verifier catches a broken plan, after the stage that broke it."""

import pytest
from support.plans import optimized

import tailrace as tf
from tailrace._src.core import dtypes
from tailrace._src.native import pipeline
from tailrace._src.native.ir import expr as ex
from tailrace._src.native.ir import plan
from tailrace._src.native.ir.schedule import Level, Mode, Schedule
from tailrace._src.native.ir.verifier import check_schedule


def _program(x, w, n):
    a = w @ w
    b = a @ w
    c = b @ a
    for _ in tf.range(n):
        x = tf.tanh(x @ c)
    return x[:n]


@pytest.fixture(scope="module")
def graph():
    return optimized(_program, tf.TensorSpec([None, 32]), tf.TensorSpec([32, 32]), tf.constant(2))


def _all(block, kind):
    return [step for step in block.walk() if isinstance(step, kind)]


def _restore(block, change):
    nest = next(nest for nest in _all(block, plan.Nest) if nest.extents)
    nest.stores[0] = nest.stores[0]._replace(**change)


def _drop(block, kind):
    block.steps.remove(_all(block, kind)[0])


def _share_a_place(block):
    first, second, *_ = _all(block, plan.Gemm)
    second.c.place = first.c.place


def _overwrite_what_a_loop_reads(block):
    (loop,), product = _all(block, plan.Loop), _all(block, plan.Gemm)[2]
    scratch = plan.Buffer(dtypes.float32, [32, 32])
    scratch.storage, scratch.place = "arena", product.c.place
    loop.body.steps.append(plan.CopyOnWrite(scratch, _all(block, plan.Gemm)[0].a))


def _release_early(block):
    body = _all(block, plan.Loop)[0].body
    body.dying[-1] = body.dying.pop(min(i for i, buffers in body.dying.items() if buffers))


@pytest.mark.parametrize(
    ("stage", "damage", "rule"),
    [
        ("fuse", lambda block: _drop(block, plan.Gemm), "read after it is written"),
        ("fuse", lambda block: _drop(block, plan.Define), "symbol is defined"),
        ("fuse", lambda block: _restore(block, {"address": ex.loop(5)}), "only the loops around it"),
        ("fuse", lambda block: _restore(block, {"value": ex.truth(True)}), "its buffer's dtype"),
        ("fuse", lambda block: _restore(block, {"buffer": _all(block, plan.Gemm)[0].a}), "writes outside"),
        ("fuse", lambda block: _all(block, plan.Loop)[0].body.results.reverse(), "where they land"),
        ("schedule", lambda block: setattr(_all(block, plan.Nest)[0], "schedule", None), "has a schedule"),
        ("plan_memory", _share_a_place, "while it has its memory"),
        ("plan_memory", _overwrite_what_a_loop_reads, "while it has its memory"),
        ("plan_memory", _release_early, "while it has its memory"),
        ("plan_memory", lambda block: block.dying.clear(), "every heap block is released"),
        ("plan_memory", lambda block: setattr(block, "arena", 64), "the arena holds"),
        ("plan_memory", lambda block: setattr(_all(block, plan.Gemm)[0].c, "storage", ""), "has storage"),
    ],
)
def test_a_stage_that_breaks_a_plan_is_caught(graph, monkeypatch, stage, damage, rule):
    run = getattr(pipeline, stage)

    def broken(block, **options):
        run(block, **options)
        damage(block)

    monkeypatch.setattr(pipeline, stage, broken)
    with pytest.raises(AssertionError, match=rule):
        pipeline.generate(graph)


def test_users_do_not_pay_for_it(graph, monkeypatch):
    monkeypatch.delenv("TAILRACE_VERIFY")
    monkeypatch.delattr("tailrace._src.native.ir.verifier.Verifier")
    assert "run" in pipeline.generate(graph).module.definitions


def _levels(text):
    return tuple(
        Level(int(axis), Mode(mode), int(step)) for mode, axis, step in map(str.split, text.split(","))
    )


@pytest.mark.parametrize(
    ("kind", "levels", "rule"),
    [
        ({}, "serial 0 1", "the nest's loops"),
        ({}, "serial 0 4, serial 1 1", "visits every index"),
        ({}, "serial 0 6, serial 1 1, vector 0 4", "whole number of steps"),
        ({}, "vector 0 8, serial 1 1, serial 0 1", "not split"),
        ({}, "vector 0 8, vector 1 8", "at most one"),
        ({}, "serial 0 1, vector 1 6", "power of two"),
        ({}, "serial 0 1, parallel 1 1", "outermost"),
        ({}, "parallel 0 4, parallel 0 1, serial 1 1", "first level"),
        ({}, "transposed 0 1, transposed 1 1", "of a copy"),
        ({"reduced": (0,)}, "serial 0 1, serial 1 1", "innermost"),
        ({"reduced": (0, 1)}, "parallel 0 1, serial 1 1", "steps of a parallel level"),
        ({"reduced": (1,), "scan": True}, "serial 0 1, vector 1 8", "lanes of a vector"),
        ({"ordered": (0,)}, "serial 1 1, vector 0 8", "lanes of a vector"),
        ({"ordered": (0, 1)}, "serial 0 4, serial 1 1, serial 0 1", "keep their order"),
        ({"extents": (ex.as_index(ex.symbol()), 8)}, "unrolled 0 1, serial 1 1", "known length"),
        ({"extents": (8, 8 - ex.loop(0))}, "serial 1 1, serial 0 1", "extent depends"),
    ],
)
def test_an_invalid_schedule_is_caught(kind, levels, rule):
    address = ex.flat([8, 8])
    source, target = (plan.Buffer(dtypes.float32, [8, 8]) for _ in range(2))
    nest = plan.Nest(
        **{"extents": (8, 8), **kind}, stores=[plan.Store(target, address, ex.load(source, address))]
    )
    nest.schedule = Schedule(_levels(levels), work=0)
    with pytest.raises(AssertionError, match=rule):
        check_schedule(nest)
