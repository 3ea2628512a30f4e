"""Time two Keras models that TensorFlow saved, at batch 1, in tailrace, TensorFlow and onnxruntime.

    python benchmarks/serving.py --peer .venv-interop/bin/python

`make interop` creates that environment. Each runtime has its own process, takes a NumPy array and gives
one back, and is checked against Keras. A time is the median of the fastest of several rounds.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

import numpy as np

MODELS = {"mlp": "MLP 784-256-128-10", "lstm": "LSTM 50 steps, 32-64-10"}


def export(folder):
    """Save each model, with an input, Keras's result for it, and its weights."""
    import keras
    from keras.layers import LSTM, Dense

    keras.utils.set_random_seed(0)
    stacks = {
        "mlp": [keras.Input((784,)), Dense(256, activation="relu"), Dense(128, activation="relu")],
        "lstm": [keras.Input((50, 32)), LSTM(64)],
    }
    for name, layers in stacks.items():
        model = keras.Sequential([*layers, Dense(10, activation="softmax")])
        x = np.random.default_rng(0).normal(size=(1, *model.input_shape[1:])).astype(np.float32)
        np.savez(f"{folder}/{name}.npz", *model.get_weights(), x=x, y=model(x))
        model.export(f"{folder}/{name}", verbose=False)


def in_tailrace(path):
    import tailrace as tf

    serve = tf.saved_model.load(path).serve
    return [lambda x: serve(x).numpy()]


def in_tensorflow(path, compiled=False):
    import tensorflow as tf

    model = tf.saved_model.load(path)
    serve = tf.function(lambda x: model.serve(x), jit_compile=compiled)
    concrete = serve.get_concrete_function(*model.serve.input_signature)
    return [lambda x: model.serve(x).numpy()] * (not compiled) + [lambda x: concrete(tf.constant(x)).numpy()]


def sessions(model):
    """Return a call on one thread, and one on as many as onnxruntime likes."""
    import onnxruntime

    def session(threads):
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        running = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        name = running.get_inputs()[0].name
        return lambda x: running.run(None, {name: x})[0]

    return map(session, (1, 0))


def as_exported(path):
    import tailrace as tf

    tf.export.to_onnx(tf.saved_model.load(path).serve, f"{path}.onnx")
    return sessions(f"{path}.onnx")


def as_fused(path):
    """Build the model from ONNX's own Gemm and LSTM operators, which is onnxruntime's best case."""
    from onnx import TensorProto, helper, numpy_helper

    saved = np.load(f"{path}.npz")
    weights = [saved[name] for name in saved if name.startswith("arr_")]
    nodes, constants = [], []

    def add(kind, x, *arrays, results=1, **attributes):
        names = [f"w{len(constants) + i}" for i in range(len(arrays))]
        constants.extend(map(numpy_helper.from_array, arrays, names))
        outputs = [""] * (results - 1) + [f"v{len(nodes)}"]
        nodes.append(helper.make_node(kind, [x, *names], outputs, **attributes))
        return outputs[-1]

    def gates(array):
        entry, forget, cell, output = np.split(array.T, 4)
        return np.concatenate([entry, output, forget, cell])[None]

    if path.endswith("lstm"):
        kernel, recurrent, bias = map(gates, weights[:3])
        steps, biases = add("Transpose", "x", perm=[1, 0, 2]), np.concatenate([bias, 0 * bias], 1)
        last = add("LSTM", steps, kernel, recurrent, biases, results=2, hidden_size=recurrent.shape[-1])
        hidden = add("Squeeze", last, np.array([0]))
    else:
        hidden = add("Relu", add("Gemm", add("Relu", add("Gemm", "x", *weights[:2])), *weights[2:4]))
    y = add("Softmax", add("Gemm", hidden, *weights[-2:]))
    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *array.shape[1:]])]
        for name, array in (("x", saved["x"]), (y, saved["y"]))
    ]
    graph = helper.make_graph(nodes, "model", *ends, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    return sessions(model.SerializeToString())


# Each gives some ways to call a model, of which the fastest counts.
RUNTIMES = {
    "tailrace": in_tailrace,
    "TensorFlow": in_tensorflow,
    "TensorFlow, XLA": lambda path: in_tensorflow(path, compiled=True),
    "onnxruntime, to_onnx": as_exported,
    "onnxruntime, fused ops": as_fused,
}


def microseconds(call, x, rounds):
    def one_round():
        times, end = [], time.perf_counter() + 0.05
        while (start := time.perf_counter()) < end:
            call(x)
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    return min(one_round() for _ in range(rounds)) * 1e6


def measure(runtime, folder, rounds):
    best = {}
    for name in MODELS:
        x, y = (np.load(f"{folder}/{name}.npz")[key] for key in "xy")
        for call in RUNTIMES[runtime](f"{folder}/{name}"):
            np.testing.assert_allclose(call(x), y, rtol=1e-4, atol=1e-6)
            best[name] = min(best.get(name, np.inf), microseconds(call, x, rounds))
    return best


def in_process(python, *arguments):
    environment = os.environ | {"KERAS_BACKEND": "tensorflow", "TF_CPP_MIN_LOG_LEVEL": "2"}
    done = subprocess.run([python, __file__, *arguments], capture_output=True, text=True, env=environment)
    if done.returncode:
        raise SystemExit(f"{' '.join(arguments)} failed with {python}:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer", default=sys.executable, help="a Python that has TensorFlow and Keras")
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--step", nargs=2, help="export, or a runtime to time here; then the models' folder")
    options = parser.parse_args()
    if options.step:
        step, folder = options.step
        print(json.dumps(export(folder) if step == "export" else measure(step, folder, options.rounds)))
        return
    with tempfile.TemporaryDirectory() as folder:
        in_process(options.peer, "--step", "export", folder)
        print(f"{'µs a call':24}" + "".join(f"{title:>26}" for title in MODELS.values()))
        for runtime in RUNTIMES:
            python = options.peer if runtime.startswith("TensorFlow") else sys.executable
            times = in_process(python, "--step", runtime, folder, "--rounds", str(options.rounds))
            print(f"{runtime:24}" + "".join(f"{times[name]:26.1f}" for name in MODELS), flush=True)


if __name__ == "__main__":
    main()
