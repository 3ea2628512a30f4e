"""Methods, variables that a first call makes, the order of effects, and threads."""

import contextlib
import copy
import gc
import os
import pickle
import signal
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tailrace as tf


class Accumulator(tf.Module):
    total = None

    @tf.function
    def add(self, x):
        if self.total is None:
            self.total = tf.Variable(tf.zeros_like(x))
        return self.total.assign_add(x)


class Plain:
    def __init__(self, k):
        self.k = tf.Variable(k)

    @tf.function(input_signature=[tf.TensorSpec([None])])
    def scale(self, x):
        return x * self.k


def test_each_instance_has_its_own_traces_and_variables():
    a, b, one = Accumulator(), Accumulator(), tf.constant(1)
    assert [int(m.add(one)) for m in (a, a, b, a)] == [1, 2, 1, 3]
    assert a.add == a.add != b.add
    assert a.add.experimental_get_tracing_count() == 1
    assert int(Accumulator.add(b, one)) == 2
    assert a.variables == (a.total,)


def test_a_method_with_an_input_signature():
    a, b = Plain(2.0), Plain(3.0)
    assert [float(m.scale([1])[0]) for m in (a, b)] == [2, 3]
    assert float(a.scale.get_concrete_function()(tf.ones([1]))[0]) == 2
    assert float(Plain(4.0).scale([1])[0]) == 4


def test_a_method_with_an_input_signature_can_be_called_through_its_class():
    class Child(Plain):
        def scale(self, x):
            return Plain.scale(self, x) + super().scale(x)

    assert float(Child(2.0).scale([1])[0]) == 4


def test_static_class_property_and_slotted_methods():
    class Holder:
        __slots__ = ("v",)
        factor = 3

        @staticmethod
        @tf.function
        def static(x):
            return x + 1

        @classmethod
        @tf.function
        def of_class(cls, x):
            return x * cls.factor

        @property
        @tf.function
        def doubled(self):
            return self.v * 2

        @tf.function
        def method(self, x):
            return self.v + x

    holder = Holder()
    holder.v = tf.Variable(5)
    results = holder.static(1), holder.of_class(2), Holder.of_class(3), holder.doubled, holder.method(1)
    assert list(map(int, results)) == [2, 6, 9, 10, 6]


def test_equal_instances_do_not_share_traces():
    class Alike(Plain):
        def __eq__(self, other):
            return True

        def __hash__(self):
            return 0

    a, b = Alike(1.0), Alike(2.0)
    assert [float(m.scale([1])[0]) for m in (a, b)] == [1, 2]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_of_a_traced_module_uses_its_own_variables(clone):
    original = Accumulator()
    original.add(1)
    copied = clone(original)
    assert [int(m.add(1)) for m in (copied, copied, original)] == [2, 3, 2]


def test_traces_keep_no_instance_alive():
    class CallsBack(tf.Module):
        @tf.function
        def __call__(self):
            return tf.py_function(lambda: len(self.name), [], tf.int32)

    instances = [Accumulator(), Plain(1.0), CallsBack()]
    instances[0].add(1), instances[1].scale([1]), instances[2]()
    watches = [weakref.ref(x) for x in (*instances, instances[0].total, instances[1].k)]
    del instances
    gc.collect()
    assert [watch() for watch in watches] == [None] * 5


def test_a_dropped_function_is_freed_with_what_it_captured():
    captured = tf.ones([3])
    f = tf.function(lambda x, captured=captured: x + captured)
    f(tf.constant(1.0))
    watches = weakref.ref(f), weakref.ref(captured)
    del f, captured
    gc.collect()
    assert [watch() for watch in watches] == [None, None]


def test_an_initial_value_may_depend_on_arguments_and_other_variables():
    made = []

    @tf.function
    def f(x):
        if not made:
            made.append(tf.Variable(x * 2))
            made.append(tf.Variable(made[0] + 1))
        return made[0] + made[1] + x

    assert [float(f(tf.constant(x))) for x in (1.0, 10.0)] == [6, 15]


def test_a_random_initial_value_is_drawn_once_as_it_is_eagerly():
    def run(wrap):
        tf.random.set_seed(1)
        made = []

        @wrap
        def f():
            if not made:
                made.append(tf.Variable(tf.random.uniform([2])))
            return made[0] + tf.random.uniform([2])

        return [f(), f(), made[0]]

    np.testing.assert_allclose(run(tf.function), run(lambda f: f), rtol=1e-6)


def test_what_only_the_first_call_does_is_done_once():
    steps, made = tf.Variable(0), []

    @tf.function
    def f():
        if not made:
            made.append(tf.Variable(0))
            made[0].assign(10)
            steps.assign_add(100)
        steps.assign_add(1)
        return made[0].assign_add(1)

    assert [int(f()) for _ in range(3)] == [11, 12, 13]
    assert int(steps) == 103


def test_a_callee_may_make_variables_on_its_first_call():
    inner = Accumulator()
    outer = tf.function(lambda x: inner.add(x) + inner.add(x))
    assert [int(outer(tf.constant(1))) for _ in range(2)] == [3, 7]


def test_variables_from_a_spec_need_only_its_shape():
    accumulator = Accumulator()
    concrete = accumulator.add.get_concrete_function(tf.TensorSpec([2]))
    assert concrete(tf.ones([2])).numpy().tolist() == [1, 1]
    with pytest.raises(ValueError, match="initial value cannot depend"):
        tf.function(lambda x: tf.Variable(x)).get_concrete_function(tf.TensorSpec([2]))


def test_a_later_trace_may_not_make_variables():
    made = {}

    @tf.function
    def f(key):
        if key not in made:
            made[key] = tf.Variable(1)
        return made[key]

    assert int(f("a")) == 1
    with pytest.raises(ValueError, match=r"(?s)first call.*made\[key\] = tf\.Variable"):
        f("b")


def test_reads_and_writes_keep_program_order():
    v = tf.Variable(1.0)

    @tf.function
    def f():
        before = v.read_value()
        v.assign(v * 10)
        seen = tf.py_function(lambda: v.assign_add(1.0) + 0, [], tf.float32)
        v.assign_sub(2.0)
        return before, seen, v

    assert list(map(float, f())) == [1, 11, 9]


def test_writes_before_a_failed_check_stay():
    v = tf.Variable(0)

    @tf.function
    def f(x):
        v.assign_add(1)
        tf.debugging.assert_positive(x)
        v.assign_add(10)

    with pytest.raises(tf.errors.InvalidArgumentError):
        f(tf.constant(-1))
    f(tf.constant(1))
    assert int(v) == 12


def test_a_function_can_be_called_from_its_own_callback():
    @tf.function
    def factorial(n):
        return n * tf.py_function(lambda n: factorial(n - 1) if n > 1 else 1, [n], tf.int32)

    assert int(factorial(tf.constant(5))) == 120


def test_a_callee_that_closes_over_its_callers_tensors():
    holder = []
    inner = tf.function(lambda: holder[-1] * 2)

    @tf.function
    def outer(x):
        holder.append(x + 1)
        return inner()

    assert [float(tf.reduce_sum(outer(tf.ones(shape)))) for shape in ([], [2])] == [4, 8]


def test_unbounded_recursion_is_refused():
    @tf.function
    def forever(x):
        return forever(x + 1)

    with pytest.raises(RecursionError, match="calls itself"):
        forever(tf.constant(0))


def together(*jobs):
    barrier = threading.Barrier(len(jobs))

    def run(job):
        barrier.wait(30)
        return job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(run, jobs, timeout=60))


def test_threads_that_make_the_first_call_at_once_share_one_trace():
    made = []

    @tf.function
    def f(x):
        if not made:
            threading.Event().wait(0.02)
            made.append(tf.Variable(3))
        return x * made[0]

    assert together(*(lambda n=n: int(f(tf.constant(n))) for n in range(6))) == [0, 3, 6, 9, 12, 15]
    assert (len(made), f.experimental_get_tracing_count()) == (1, 1)


def test_threads_trace_separate_graphs_while_another_runs_eagerly():
    meeting = threading.Barrier(3)

    def work(x, k):
        x = x * k
        meeting.wait(30)
        mode = tf.executing_eagerly()
        meeting.wait(30)
        return x + k, mode

    jobs = [tf.function(work), tf.function(work), work]
    results = together(*(lambda f=f, k=k: f(tf.constant(10), k) for k, f in enumerate(jobs, 1)))
    assert [(int(y), bool(mode)) for y, mode in results] == [(11, False), (22, False), (33, True)]


def test_threads_that_trace_functions_which_call_each_other():
    meeting = threading.Barrier(2)

    def meet():
        with contextlib.suppress(threading.BrokenBarrierError):
            meeting.wait(0.2)

    @tf.function
    def ping(n):
        meet()
        return pong(n - 1) + 1 if n else 0

    @tf.function
    def pong(n):
        meet()
        return ping(n - 1) + 1 if n else 0

    results = {}
    threads = [
        threading.Thread(target=lambda f=f: results.update({f.name: int(f(2))}), daemon=True)
        for f in (ping, pong)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(10)
    assert results == {"ping": 2, "pong": 2}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_process_can_trace_what_another_thread_was_tracing():
    inside, release, parent = threading.Event(), threading.Event(), os.getpid()

    @tf.function
    def f(x):
        if os.getpid() == parent:
            inside.set()
            release.wait(30)
        return x + 1

    thread = threading.Thread(target=f, args=[tf.constant(1)])
    thread.start()
    assert inside.wait(30)
    if (child := os.fork()) == 0:
        try:
            signal.alarm(30)
            os._exit(int(f(tf.constant(6))))
        finally:
            os._exit(1)
    release.set()
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
