"""A weight's panels are kept between calls, and never outlast its value."""

import functools
import threading
import weakref

import numpy as np
import pytest
from support.plans import assert_same_bits

import tailrace as tf
from tailrace._src.native.jit import limits
from tailrace._src.native.runtime import heap, panels

# Enough for a review after any of the changes below.
_CALLS = 20
_K, _N = 130, 100


def _integers(*shape, seed=0):
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(np.float32)


_X = tf.constant(_integers(20, _K))


@pytest.fixture(autouse=True)
def _no_earlier_grants(monkeypatch):
    monkeypatch.setattr(panels, "_GRANTS", weakref.WeakValueDictionary())


def _kept():
    """Return how many sets of panels have memory, and have been filled."""
    alive = [grant for grant in panels._GRANTS.values() if grant.owner() is not None]
    return sum(panels.Panels.state.in_memory(grant.address).value == panels.READY for grant in alive)


def _settle(compiled, *arguments):
    for _ in range(_CALLS):
        assert_same_bits(compiled(*arguments), compiled.python_function(*arguments))


@tf.function
def _product(x, w):
    return x @ w


def _restore(w, folder):
    tf.train.Checkpoint(w=w).read(tf.train.Checkpoint(w=tf.Variable(w + 1)).write(str(folder / "w")))


def _through_an_earlier_view(w, folder):
    w.assign(tf.reshape(tf.reshape(w, [-1]), w.shape))
    w[3].assign(tf.ones(_N))


_CHANGES = {
    "assign": lambda w, _: w.assign(w + 1),
    "assign_add": lambda w, _: w.assign_add(tf.ones_like(w)),
    "slice": lambda w, _: w[3].assign(tf.ones(_N)),
    "scatter": lambda w, _: w.scatter_nd_add([[1, 2]], [5.0]),
    "compiled": lambda w, _: tf.function(lambda: w.assign_sub(w * 2))(),
    "compiled scatter": lambda w, _: tf.function(lambda: w.scatter_nd_add([[1, 2]], [5.0]))(),
    "checkpoint": _restore,
    "view": _through_an_earlier_view,
}


@pytest.mark.parametrize("change", _CHANGES)
def test_every_change_of_a_variable_is_seen(change, tmp_path):
    w = tf.Variable(_integers(_K, _N))
    product = tf.function(lambda x: x @ w)
    _settle(product, _X)
    assert _kept() == 1
    _CHANGES[change](w, tmp_path)
    assert _kept() == 0
    _settle(product, _X)
    assert _kept() == 1


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_view_from_before_the_panels_is_not_written_in_place(is_compiled):
    w = tf.Variable(_integers(_K, _N))
    product, view = tf.function(lambda x: x @ w), w._cell.get()[:]
    _settle(product, _X)
    w._cell.set(view)
    del view
    add = functools.partial(w.scatter_nd_add, [[1, 2]], [5.0])
    tf.function(lambda: add())() if is_compiled else add()
    _settle(product, _X)


def test_a_change_in_the_middle_of_a_call():
    w = tf.Variable(_integers(_K, _N))

    @tf.function
    def twice(x, step):
        before = tf.identity(w)
        first = x @ w
        tf.py_function(lambda step: w.assign_add(tf.ones_like(w)) if step else w, [step], tf.float32)
        return first, (x + 1) @ before, x @ w

    for _ in range(_CALLS):
        twice(_X, tf.constant(False))
    old = w.numpy()
    assert_same_bits(twice(_X, tf.constant(True)), (_X @ old, (_X + 1) @ old, _X @ (old + 1)))


def test_arrays_of_the_user_stay_writable_and_are_read_afresh():
    given, captured = _integers(_K, _N), _integers(_K, _N, seed=1)
    both = tf.function(lambda x, w: (x @ w, x @ captured))
    for _ in range(4):
        _settle(both, _X, given)
        given += 1
        captured += 1


def test_memory_goes_with_the_weight_or_the_function():
    w, product = tf.constant(_integers(_K, _N)), tf.function(lambda x, w: x @ w)
    _settle(product, _X, w)
    (grant,) = panels._GRANTS.values()
    memory = weakref.ref(grant._memory[0])
    del w, grant
    assert memory() is None
    w = tf.Variable(_integers(_K, _N))
    _settle(product, _X, w)
    assert _kept() == 1
    del product
    assert _kept() == 0


@pytest.mark.parametrize(
    ("name", "limit", "count"),
    [("memory.max", "max", 1), ("memory.max", 1 << 18, 0), ("memory/memory.limit_in_bytes", 1 << 18, 0)],
)
def test_panels_keep_to_a_share_of_the_cgroups_memory(name, limit, count, tmp_path, monkeypatch):
    (tmp_path / "memory").mkdir()
    (tmp_path / name).write_text(f"{limit}\n")
    w, product = tf.constant(_integers(_K, _N)), tf.function(lambda x, w: x @ w)
    product(_X, w)
    (tmp_path / "own").write_text("4:memory:/\n0::/\n")
    monkeypatch.setattr(limits, "_CGROUP", tmp_path)
    monkeypatch.setattr(limits, "_MEMBERSHIPS", tmp_path / "own")
    monkeypatch.setattr(heap, "memory_limit", heap.memory_limit.__wrapped__)
    _settle(product, _X, w)
    assert _kept() == count


def test_traces_and_products_share_panels_and_a_site_serves_several_weights():
    weights = [tf.constant(_integers(_K, _N, seed=i)) for i in range(2)]
    product = tf.function(lambda x, w: [x @ w, (x + 1) @ w])
    for w in weights:
        for rows in (18, 36):
            _settle(product, tf.constant(_integers(rows, _K)), w)
    assert _kept() == 2


def test_what_follows_from_one_weight_is_kept_in_its_place():
    w, other = tf.Variable(_integers(3, _K, _N)), tf.Variable(_integers(_K, _N))
    scale = tf.Variable(2.0)

    @tf.function
    def products(x):
        mixed = tf.tensordot(_integers(5, 3), w, 1)
        return tf.stack([x] * 5) @ mixed, x @ tf.abs(w[1]), x @ (other * scale)

    for variable in (w, scale, other):
        _settle(products, _X)
        assert _kept() == 2
        variable.assign_add(tf.ones_like(variable))


def test_kept_panels_give_the_same_bits():
    rng = np.random.default_rng(0)
    x, w = (tf.constant(rng.standard_normal(s, np.float32)) for s in [(1, 7, 7, 300), (3, 3, 300, 70)])
    convolved = tf.function(lambda x, w: tf.nn.conv2d(x, w, 1, "VALID"))
    first, *later = (convolved(x, w) for _ in range(5))
    assert _kept() == 1
    assert_same_bits(later, [first] * 4)


def test_threads_see_one_whole_value():
    w, results = tf.Variable(tf.zeros([_K, _N])), []
    x = tf.ones([20, _K])
    threads = [
        threading.Thread(target=lambda: results.extend(_product(x, w).numpy() for _ in range(300)))
        for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for value in range(1, 20):
        w.assign_add(tf.ones_like(w))
        for _ in range(_CALLS):
            assert (_product(x, w).numpy() == value * _K).all()
    for thread in threads:
        thread.join()
    assert all(np.ptp(result) == 0 for result in results)


def test_traces_whose_tiles_differ_do_not_share_panels():
    w = tf.Variable(_integers(_K, 192))
    product = tf.function(lambda x: x @ w)
    for rows in (18, 21, 16):
        _settle(product, tf.constant(_integers(rows, _K)))
