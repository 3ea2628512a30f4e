"""`tf.device` on XLA's CPU client, and on a GPU where there is one."""

import copy
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import tailrace as tf

jax = pytest.importorskip("jax")
NO_GPU = pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="there is no GPU")


@pytest.fixture(params=["XLA_CPU:0", pytest.param("GPU:0", marks=NO_GPU)])
def device(request):
    return request.param


def agrees(device, function, *arguments):
    """Check a function on the device against eager mode. A fallback would be an error."""
    arguments = [tf.constant(x) for x in arguments]
    with tf.device(device):
        actual = tf.nest.flatten(tf.function(function)(*arguments))
    for a, b in zip(actual, tf.nest.flatten(function(*arguments)), strict=True):
        assert a.device.endswith(f":{device}") and a.dtype == b.dtype
        if a.dtype.is_floating:
            np.testing.assert_allclose(a, b, rtol=1e-5 if a.dtype.size < 8 else 1e-13)
        else:
            np.testing.assert_array_equal(a, b)


def gradient(function):
    def differentiated(x, *rest):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x, *rest)
        return y, tf.convert_to_tensor(tape.gradient(y, x))

    return differentiated


def test_variables_and_results_stay_on_the_device(device, monkeypatch):
    weights, total, x = tf.Variable([1.0, 2.0]), tf.Variable([0.0, 0.0]), tf.constant([1.0, 1.0])
    step = tf.function(lambda x, y: total.assign_add(weights * x) + y)
    with tf.device(device):
        y = step(x, x)
        with monkeypatch.context() as patch:
            patch.setattr(jax, "device_put", None)
            y = step(x, y)
    assert y._value._copy is None and total._cell.array._copy is None
    assert all(each.device.endswith(f":{device}") for each in (y, total, weights))
    assert y.numpy().tolist() == [4, 7] and x.device.endswith(":CPU:0")


def test_the_host_and_the_device_take_turns(device):
    v = tf.Variable([0, 0])
    bump = tf.function(lambda x: v.assign_add(x) * 1)
    one = tf.constant([1, 1])
    for turn in range(3):
        assert bump(one).device.endswith(":CPU:0")
        with tf.device(device):
            snapshot = bump(one)
            with tf.device("CPU:0"):
                assert tf.function(tf.negative)(snapshot + 0).device.endswith(":CPU:0")
        assert snapshot.device.endswith(f":{device}")
        v.scatter_add(tf.IndexedSlices([10], [0]))
        assert snapshot.numpy().tolist() == [12 * turn + 2, 2 * turn + 2]
    assert bump(snapshot).numpy().tolist() == [62, 12]
    assert bump.experimental_get_tracing_count() == 1


def test_what_is_on_a_device_can_be_saved_and_copied(device, tmp_path):
    module = tf.Module()
    module.v = tf.Variable(1.0)
    module.f = tf.function(lambda: module.v.assign_add(1.0) * 2, input_signature=[])
    with tf.device(device):
        y = module.f()
    assert (repr(y), f"{y:.1f}", float(y)) == (repr(tf.constant(4.0)), "4.0", 4)
    assert pickle.loads(pickle.dumps(y)) == 4 and copy.deepcopy(module.v) == 2 and tf.Variable(y) == 4
    saved = tf.train.Checkpoint(module).save(tmp_path / "c")
    tf.saved_model.save(module, tmp_path / "m")
    module.v.assign(0)
    tf.train.Checkpoint(module).restore(saved)
    assert module.v == 2 and tf.saved_model.load(tmp_path / "m").f() == 6


def test_a_scope_belongs_to_its_thread(device):
    double, found = tf.function(lambda x: x * 2), []
    with tf.device(device):
        thread = threading.Thread(target=lambda: found.append(double(tf.constant(1)).device))
        thread.start()
        thread.join()
    assert found[0].endswith(":CPU:0")


def test_threads_lose_no_update(device):
    count = tf.Variable(0)
    bump = tf.function(lambda: count.assign_add(1)).get_concrete_function()

    def work():
        with tf.device(device):
            for _ in range(300):
                bump()

    threads = [threading.Thread(target=work) for _ in range(3)]
    for action in threading.Thread.start, threading.Thread.join:
        for thread in threads:
            action(thread)
    assert int(count) == 900


def test_semantics_are_kept(device):
    agrees(device, lambda n, x: (n * 3, x / 3), np.int64(2**40), np.float64(1))
    agrees(device, lambda x, y: (x // y, x % y, x ** (y * y * 9)), [7, -7, -(2**31)], [-2, 3, -1])
    agrees(
        device, lambda x: (x // 49.0, tf.cast(tf.cast(x / 9, tf.bfloat16), tf.float32)), [49.0, 98.0, 41.0]
    )
    agrees(device, lambda i: tf.tensor_scatter_nd_update(tf.zeros(3), i, tf.range(4.0)), [[1], [2], [1], [1]])
    agrees(device, lambda x: tf.random.stateless_uniform([5], x), [1, 2])
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda i: tf.gather([1, 2, 3], i + 3), "index 3 is not in"),
        (lambda i: tf.range(3)[i + 5], "out of bounds"),
        (lambda i: 1 // i, "division by zero"),
        (lambda i: tf.debugging.assert_positive(i, "too small"), "too small"),
        (lambda i: tf.while_loop(lambda j: j != 9, lambda j: [j + 0 // j], [i]), "division by zero"),
        (lambda i: tf.cond(i == 0, lambda: tf.constant(1) // 0, lambda: i), "division by zero"),
    ],
)
def test_a_failure_names_its_line_and_keeps_only_earlier_writes(device, operation, message):
    before, after = tf.Variable(0), tf.Variable(0)

    @tf.function
    def run(i):
        before.assign_add(1)
        result = operation(i)
        after.assign_add(1)
        return result

    with tf.device(device), pytest.raises(tf.errors.InvalidArgumentError, match=message) as caught:
        run(tf.constant(0))
    assert "lambda i:" in str(caught.value) and (int(before), int(after)) == (1, 0)


def test_unknown_sizes_are_specialised(device):
    mean = tf.function(lambda x: tf.reduce_mean(x, 0) + tf.ones(tf.shape(x)), [tf.TensorSpec(None)])
    with tf.device(device):
        for shape in [(2, 3), (4, 1), (5,), (0, 2)]:
            assert mean(tf.ones(shape)).numpy().tolist() == np.full(shape, 2).tolist()


def test_a_claim_about_a_shape_is_checked_in_every_call(device):
    @tf.function(input_signature=[tf.TensorSpec([None])])
    def double(x):
        x.set_shape([2])
        return x * 2

    with tf.device(device):
        for _ in range(2):
            with pytest.raises(tf.errors.InvalidArgumentError, match="not compatible"):
                double(tf.ones(3))
            assert double(tf.ones(2)).numpy().tolist() == [2, 2]


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_factorisations_that_jax_has(device, dtype):
    a = np.random.default_rng(0).normal(size=(2, 5, 5)).astype(dtype)
    with tf.device(device):
        (packed, rows), (values, vectors) = tf.function(lambda a: (tf.linalg.lu(a), tf.linalg.eig(a)))(a)
        with pytest.raises(tf.errors.InvalidArgumentError, match="not invertible"):
            tf.function(tf.linalg.lu)(a * 0)
    np.testing.assert_allclose(packed, tf.linalg.lu(a)[0], atol=1e-5)
    np.testing.assert_array_equal(rows, tf.linalg.lu(a)[1])
    np.testing.assert_allclose(a @ vectors.numpy(), vectors * values[:, None], atol=1e-5)
    agrees(device, tf.math.special.dawsn, [-30.0, -1.0, 0.0, 1e-3, 4.0])


def counted(x, n):
    for _ in tf.range(n):
        x = tf.sin(x) * x
    return x


def with_break(x, n):
    for _ in tf.range(n):
        if tf.reduce_sum(x) > 9:
            break
        x = x * x
    return x


def nested(x, n):
    for _ in tf.range(n):
        x = counted(x, 2) + 1 if x[0] > 1 else x * x + 1
    return x


def appending(x, n):
    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    for _ in tf.range(n):
        x = tf.cos(x)
        rows = rows.write(rows.size(), x)
        rows = rows.write(rows.size(), x * 2)
    return rows.stack()


def growing(x, n):
    for _ in tf.range(n):
        tf.autograph.experimental.set_loop_options(shape_invariants=[(x, tf.TensorShape([None]))])
        x = tf.concat([x, x[-1:] * x[-2:-1]], 0)
    return x


def shrinking(x, n):
    total = 0.0
    for i in tf.range(n):
        total += x[i % 2] * tf.reduce_sum(x[i % 2 :])
    return total


@pytest.mark.parametrize("loop", [shrinking, counted, with_break, nested, appending, growing])
def test_gradient_of_a_loop_whose_bound_is_an_argument(device, loop):
    agrees(device, gradient(loop), [1.5, 1.25], 4)


def test_gradient_of_a_branch_and_a_long_loop_that_were_traced_with_unknown_sizes(device):
    def shifted(x, n):
        for _ in tf.range(n):
            x = counted(x / 2, 1) * 0.01 + x
        return x * tf.sin(x) if x[0] > 0 else x + x * x

    x = tf.constant([0.5, 0.25])
    compiled = tf.function(gradient(shifted), [tf.TensorSpec([None]), tf.TensorSpec([], tf.int32)])
    with tf.device(device):
        actual = compiled(x, 260)
    np.testing.assert_allclose(actual, compiled(x, 260), rtol=1e-4)


def test_a_size_that_a_branch_chooses_is_right_either_way(device):
    ones = tf.function(lambda c: tf.ones([tf.cond(c > 0, lambda: np.int64(3), lambda: np.int64(0))]))
    with tf.device(device):
        assert ones(tf.constant(1.0)).shape == [3]
        with pytest.warns(tf.FallbackWarning, match="size that varies"):
            assert ones(tf.constant(-1.0)).shape == [0]


def test_each_bound_gets_its_own_code(device):
    function, x = tf.function(gradient(counted)), tf.constant([1.5])
    for n in (2, 0, 5, 2):
        with tf.device(device):
            actual = function(x, tf.constant(n))
        np.testing.assert_allclose(actual, gradient(counted)(x, n), rtol=1e-5)


def unbounded(x):
    while tf.reduce_sum(x) < 100:
        x = x * x
    return x


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: tf.where(x > 2), r"`nonzero` has a shape that depends(?s:.*)tf.where\(x > 2\)"),
        (gradient(unbounded), r"`while` has no bound(?s:.*)while tf.reduce_sum"),
        (lambda x: tf.math.special.bessel_j0(x), "`j0` has no counterpart"),
    ],
)
def test_a_fallback_warns_once_and_is_right(device, function, reason):
    compiled, x = tf.function(function), tf.constant([2.0, 3.0])
    with tf.device(device):
        with pytest.warns(tf.FallbackWarning, match=reason):
            compiled(x)
        np.testing.assert_allclose(compiled(x), function(x), rtol=1e-6)


def test_one_graph_is_split_and_gradients_cross(device):
    w = tf.Variable([[1.0, 2.0], [3.0, 4.0]])

    def model(x):
        with tf.device(device):
            hidden = tf.tanh(x @ w)
        with tf.device("CPU:0"):
            return hidden, tf.reduce_sum(hidden * hidden)

    def step(x, forward=model):
        with tf.GradientTape() as tape:
            hidden, loss = forward(x)
        return hidden, loss, tape.gradient(loss, w)

    x = tf.constant([[0.1, -0.2]])
    whole = tf.function(step)(x)
    assert [y.device.split("device:")[1] for y in whole] == [device, "CPU:0", device]
    for results in whole, step(x, tf.function(model)):
        for actual, expected in zip(results, step(x)):
            np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_a_callee_is_placed_where_it_is_called(device):
    double = tf.function(lambda x: x * 2)

    @tf.function
    def both(x):
        with tf.device(device):
            first = double(x)
        return first, double(x + 1)

    assert [y.device.split("device:")[1] for y in both(tf.constant(1))] == [device, "CPU:0"]


def test_a_loop_may_span_devices(device):
    def bouncing(x):
        while tf.reduce_sum(x) < 50:
            with tf.device(device):
                x = x * x
            x += tf.sin(x)
        return x

    x = tf.constant([1.5, 1.1])
    np.testing.assert_allclose(tf.function(gradient(bouncing))(x), gradient(bouncing)(x), rtol=1e-4)


def test_prints_and_callbacks_keep_their_order(device, capsys):
    v = tf.Variable(1.0)

    @tf.function
    def run(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = counted(x, 3)
        for i in tf.range(2):
            v.assign(v * 2)
            tf.py_function(lambda: v.assign_add(1.0), [], tf.float32)
            tf.print(tf.strings.as_string(i), v)
        return tape.gradient(y, x)

    x = tf.constant(1.5)
    with tf.device(device):
        np.testing.assert_allclose(run(x), gradient(counted)(x, 3)[1], rtol=1e-5)
    assert capsys.readouterr().err.split() == ['"0"', "3", '"1"', "7"]


def test_devices_are_listed_and_missing_ones_refused():
    assert [d.name for d in tf.config.list_logical_devices("XLA_CPU")] == ["/device:XLA_CPU:0"]
    assert "XLA_CPU" not in [d.device_type for d in tf.config.list_physical_devices()]
    with pytest.raises(tf.errors.InvalidArgumentError, match="no device 'XLA_CPU:1'"):
        tf.device("XLA_CPU:1")
    with tf.device("/GPU:99"):
        assert tf.function(lambda x: x + 1)(tf.constant(1)).device.endswith(":CPU:0")


def run_stablehlo(text, *arrays):
    from jax.extend import backend

    client = backend.get_backend("cpu")
    executable = client.compile_and_load(text, client.local_devices()[:1])
    with jax.enable_x64(True):
        return [
            np.asarray(y)
            for y in executable.execute([jax.device_put(x, client.local_devices()[0]) for x in arrays])
        ]


def test_stablehlo_runs_without_tailrace(tmp_path):
    table, calls = tf.Variable([1.0, 2.0, 3.0]), tf.Variable(np.int64(0))

    @tf.function(input_signature=[tf.TensorSpec([2], tf.int32)])
    def look_up(i):
        calls.assign_add(1)
        return counted(tf.gather(table, i), 3)

    text = tf.export.to_stablehlo(look_up, tmp_path / "f.mlir")
    assert "stablehlo.while" in text and (tmp_path / "f.mlir").read_text() == text
    y, count, ok = run_stablehlo(text, np.int32([2, 0]), np.int64(2**40))
    np.testing.assert_allclose(y, look_up([2, 0]), rtol=1e-5)
    assert count == 2**40 + 1 and ok
    assert not run_stablehlo(text, np.int32([3, 0]), np.int64(0))[-1]


@pytest.mark.parametrize(
    ("function", "shape", "error", "message"),
    [
        (lambda x: x + 1, [None], ValueError, "every size known"),
        (lambda x: tf.where(x > 0), [2], tf.errors.UnimplementedError, r"`nonzero`(?s:.*)tf.where"),
        (lambda x: tf.print(x), [2], tf.errors.UnimplementedError, "`print` needs Python"),
    ],
)
def test_stablehlo_refusals(function, shape, error, message):
    with pytest.raises(error, match=message):
        tf.export.to_stablehlo(tf.function(function, [tf.TensorSpec(shape)]))


def test_the_native_path_does_not_import_jax():
    script = """
import sys, tailrace as tf
with tf.device("CPU:0"):
    assert tf.function(lambda x: x + 1)(tf.constant(1)) == 2
assert "jax" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
