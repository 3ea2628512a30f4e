"""Times Keras on tailrace, TensorFlow and JAX, each in a process of its own.

    python benchmarks/keras_models.py [--who tailrace,tensorflow,jax] [--only mlp,cnn] [--peers PYTHON]

An epoch's time is the best of several within one `fit`, after the first, which traces and compiles and is
shown apart. Every backend has its default settings, and starts from the same weights.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

BACKENDS = ["tailrace", "tensorflow", "jax"]
EPOCHS = 4


def mlp(layers):
    return (4096, 32), 32, [layers.Dense(64, "relu"), layers.Dense(64, "relu")]


def cnn(layers):
    first = [layers.Conv2D(32, 3, activation="relu"), layers.MaxPooling2D()]
    second = [layers.Conv2D(64, 3, activation="relu"), layers.MaxPooling2D()]
    return (1024, 28, 28, 1), 64, [*first, *second, layers.Flatten()]


def lstm(layers):
    return (1024, 40, 32), 32, [layers.LSTM(64)]


MODELS = {"mlp": mlp, "cnn": cnn, "lstm": lstm}


def prepare(keras, name):
    shape, batch_size, stack = MODELS[name](keras.layers)
    model = keras.Sequential([keras.Input(shape[1:]), *stack, keras.layers.Dense(10, "softmax")])
    rng = np.random.default_rng(0)
    model.set_weights([0.05 * rng.standard_normal(weight.shape) for weight in model.weights])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model, rng.standard_normal(shape).astype("float32"), rng.integers(0, 10, shape[0]), batch_size


def time_fit(keras, name):
    model, x, y, batch_size = prepare(keras, name)
    marks = [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: marks.append(time.perf_counter()))
    history = model.fit(x, y, batch_size, EPOCHS, verbose=0, callbacks=[clock], shuffle=False).history
    first, *rest = np.diff(marks)
    return {"best": min(rest), "first": first, "value": history["loss"][0]}


def time_one_row(keras):
    model, x, _, _ = prepare(keras, "mlp")
    row, calls, times = x[:1], 200, []
    start = time.perf_counter()
    value = float(model.predict_on_batch(row)[0, 0])
    first = time.perf_counter() - start
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(calls):
            model.predict_on_batch(row)
        times.append((time.perf_counter() - start) / calls)
    return {"best": min(times), "first": first, "value": value}


def measure(names):
    import keras

    print(
        json.dumps({name: time_one_row(keras) if name == "row" else time_fit(keras, name) for name in names})
    )


def run(backend, names, python):
    with tempfile.TemporaryDirectory() as cache:
        settings = {
            "KERAS_BACKEND": backend,
            "KERAS_ALLOW_UNOFFICIAL_BACKEND": "1",
            "TAILRACE_CACHE_DIR": cache,
        }
        command = [python, __file__, "--child", "--only", ",".join(names)]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"Keras on {backend} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--who", default=",".join(BACKENDS))
    parser.add_argument("--only", default=",".join([*MODELS, "row"]), help="`row` is `predict_on_batch`")
    parser.add_argument("--peers", default=sys.executable, help="the Python that has TensorFlow and JAX")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    names, backends = args.only.split(","), args.who.split(",")
    if args.child:
        return measure(names)
    found = {who: run(who, names, sys.executable if who == "tailrace" else args.peers) for who in backends}
    print(f"{'ms (first, s)':14}" + "".join(f"{who:>20}" for who in backends) + "   against the faster peer")
    for name in names:
        rows = [found[who][name] for who in backends]
        if not np.allclose([row["value"] for row in rows], rows[0]["value"], rtol=1e-2):
            sys.exit(f"The backends disagree on {name}: {[row['value'] for row in rows]}")
        cells = "".join(f"{1e3 * row['best']:12.3f} ({row['first']:5.2f})" for row in rows)
        peers = [row["best"] for who, row in zip(backends, rows) if who != "tailrace"]
        ratio = (
            f"{min(peers) / found['tailrace'][name]['best']:8.1f}x" if peers and "tailrace" in found else ""
        )
        print(f"{name:14}{cells}{ratio}")


if __name__ == "__main__":
    main()
