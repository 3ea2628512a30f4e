"""The entry for Pythons whose objects have an unknown layout, or that have no GIL, forced on this one."""

import signal

import pytest
from support.plans import output_of, start_script

SCRIPT = """
import signal, sys, threading, warnings

# These have no wheels for some Pythons, and the core must do without them.
sys.modules.update(dict.fromkeys(["google_crc32c", "re2", "farmhash", "siphash24"]))
import numpy as np
import tailrace as tf
from tailrace._src.core import hooks
from tailrace._src.native.python import cpython_abi

warnings.simplefilter("error")
assert cpython_abi.is_portable()
# Whatever would read the memory of one of Python's own objects now fails.
cpython_abi.sequences = cpython_abi.slot_of = None

w, log = tf.Variable(tf.zeros(1000)), tf.Variable([0.0], shape=[None])

@tf.function
def step(x, n):
    for _ in tf.range(n):
        w.assign_add(x)
    tf.debugging.assert_less(n, 5, "too many")
    return w * 2, tf.reduce_max(w) - tf.reduce_min(w)

x, one = tf.ones(1000), tf.constant(1)
snapshot = w.read_value()
assert step(x, one)[0][0] == 2 and snapshot[0] == 0
assert step(tf.constant(np.ones(2000, np.float32)[::2]), one)[0][0] == 4
try:
    step(x, tf.constant(6))
except tf.errors.InvalidArgumentError as error:
    assert "too many" in str(error) and w[0] == 8
    print("variables")

@tf.function
def talk(text):
    log.assign(tf.concat([log, [1.0]], 0))
    seen = tf.py_function(lambda: log.assign_add(log * 0 + 1)[0], [], tf.float32)
    return tf.strings.upper(text), tf.reduce_sum(log) + seen

text, total = talk(tf.constant(["ab"] * 200))
assert text.numpy().tolist() == [b"AB"] * 200 and total == 4 and hooks.string_kernel("with_case", 3)
print("strings and callbacks")

def work(is_eager):
    for _ in range(200):
        w.assign_add(x) if is_eager else spreads.append(step(x, one)[1])
        spreads.append(np.ptp(w.numpy()))

w.assign(x * 0)
counts, spreads = [sys.getrefcount(item) for item in (x, x._value)], []
threads = [threading.Thread(target=work, args=[i == 0]) for i in range(3)]
sys.setswitchinterval(1e-5)
for action in threading.Thread.start, threading.Thread.join:
    list(map(action, threads))
assert w[0] == 600 and not any(spreads) and counts == [sys.getrefcount(item) for item in (x, x._value)]
print("threads")

def interrupt():
    while w[0] == 600:
        pass
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    threading.Thread(target=interrupt).start()
    step(x, tf.constant(2**31 - 1))
except KeyboardInterrupt:
    w.assign(x * 0)
    assert step(x, one)[0][0] == 2
    print("Ctrl-C")

try:
    tf.train.Checkpoint(w=w).write(sys.argv[0] + ".checkpoint")
except ModuleNotFoundError as error:
    assert "pip install google-crc32c" in str(error)
    print("advice")
"""


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_it_runs_native_code(tmp_path):
    output = output_of(start_script(tmp_path, SCRIPT, TAILRACE_PORTABLE_ENTRY="1"))
    assert output.splitlines() == ["variables", "strings and callbacks", "threads", "Ctrl-C", "advice"]


@pytest.mark.parametrize("is_held", [False, True])
def test_a_result_may_be_freed_while_python_shuts_down(tmp_path, is_held):
    source = f"""
        import sys, threading

        from tailrace._src.core import gil

        # Python clears `sys` last of all.
        sys.kept = tf.function(lambda x: x + 1)(tf.zeros(4096))
        if {is_held}:
            # As if Python had stopped a daemon thread in the middle of a call.
            (thread := threading.Thread(target=gil.LOCK.acquire)).start()
            thread.join()
        print("done")
    """
    assert output_of(start_script(tmp_path, source, TAILRACE_PORTABLE_ENTRY="1")) == "done\n"
