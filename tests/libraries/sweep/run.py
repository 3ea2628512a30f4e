"""Compare every public distribution and bijector of TensorFlow Probability with what TensorFlow gave.

    python tests/libraries/sweep/run.py [NAME ...]            check tailrace, eagerly and compiled
    python tests/libraries/sweep/run.py --record [NAME ...]   write the answers again, from TensorFlow

A name is a pattern such as `tfd.Gamma` or `'tfb.*CDF'`. It fails if any value is wrong, if any class has no
entry, or if any but those built of Keras 2's layers raises an error. `--modes unsized` compiles for unknown
sizes, which some classes refuse on TensorFlow too.
"""

import argparse
import fnmatch
import functools
import gzip
import itertools
import json
import sys
import time
import traceback
import warnings
from pathlib import Path

import numpy as np

# The errors allowed in a value: relative, and absolute.
TOLERANCES = {"float64": (1e-6, 1e-8), "float32": (2e-3, 2e-4)}
# The quantiles of TensorFlow's samples below which the shares of both are compared.
LEVELS = [0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.98]
# In standard errors. Chance gives such a difference in about one sweep of a hundred, and the seeds are fixed.
SHARE_LIMIT, GRADIENT_LIMIT = 5.0, 6.0


def with_unknown_sizes(function):
    """Compile a function of parameters and points, for a signature that gives only their ranks."""

    def call(*inputs):
        specs = tf.nest.map_structure(lambda x: tf.TensorSpec([None] * x.shape.rank, x.dtype), inputs)
        return tf.function(function, input_signature=specs)(*inputs)

    return call


MODES = {
    "eager": lambda function: function,
    "compiled": lambda function: tf.function(function),
    "unsized": with_unknown_sizes,
}


def restore_newshape():
    """Give NumPy back what 2.4 removed, without which `tfb.Pad` fails on TensorFlow too."""
    reshape = np.reshape
    np.reshape = lambda a, shape=None, *args, newshape=None, **kwargs: reshape(
        a, shape if newshape is None else newshape, *args, **kwargs
    )


def packed(x):
    x = np.asarray(x)
    return {"dtype": x.dtype.name, "shape": x.shape, "values": x.ravel().tolist()}


def unpacked(x):
    return np.array(x["values"], x["dtype"]).reshape(x["shape"])


def parameters_of(entry, dtype):
    return {name: tf.constant(np.asarray(value, dtype)) for name, value in entry.parameters.items()}


def sampled(draw, parameters):
    """Return samples with a column for each coordinate, a row of gradients for each round, and types."""
    rows, gradients = [], []
    for index in range(questions.ROUNDS):
        samples, density, slopes = draw(parameters, tf.constant([index, 7]))
        columns = [np.reshape(x, (questions.DRAWS, -1)) for x in [*samples, density]]
        rows.append(np.concatenate(columns, 1, dtype=np.float64))
        gradients.append(np.concatenate([[], *map(np.ravel, slopes)]))
    return np.concatenate(rows), np.array(gradients), [[x.dtype.name, list(x.shape)] for x in samples]


def record(name, dtype, mode):
    """Return TensorFlow's answers, leaving out the questions that it cannot answer."""
    entry = entries.ENTRIES[name]
    parameters, found = parameters_of(entry, dtype), {"answers": {}}
    made = entry.make(**parameters)
    if name in entries.UNSAMPLED:
        points = [tf.constant(entries.UNSAMPLED[name], dtype)]
    elif entry.point is None:
        points = tf.nest.flatten(made.sample(3, seed=[1, 2]))
        kinds = tf.nest.flatten(made.reparameterization_type)
        has_gradient = entries.tfd.FULLY_REPARAMETERIZED in kinds
        by_quantile = name in entries.DRAWN_BY_QUANTILE
        draw = MODES[mode](lambda *inputs: questions.draw(entry.make, *inputs, has_gradient, by_quantile))
        rows, gradients, types = sampled(draw, parameters)
        # A little above each quantile, so that rounding does not move an atom across it.
        cuts = np.quantile(rows, LEVELS, axis=0, method="lower")
        cuts += TOLERANCES[dtype][0] * abs(cuts) + TOLERANCES[dtype][1]
        found["samples"] = {
            "types": types,
            "cuts": packed(cuts),
            "shares": packed(np.mean(rows[:, None] <= cuts, 0)),
            "gradients": packed(gradients) if has_gradient else None,
        }
    else:
        point = tf.nest.map_structure(lambda x: tf.constant(x, dtype), entry.point)
        points = list(map(tf.identity, tf.nest.flatten([point, made.forward(point)])))
    found["points"] = list(map(packed, points))
    for question, ask in questions.questions(entry).items():
        try:
            found["answers"][question] = list(map(packed, MODES[mode](ask)(parameters, points)))
        except NotImplementedError:
            continue
        except Exception as error:
            print(f"  TensorFlow has no {question}: {type(error).__name__}: {str(error)[:100]!r}")
    if name in entries.DIFFERS_IN_GRAPHS and mode == "eager":
        found["compiled"] = record(name, dtype, "compiled")
    return found


def value_faults(answers, expected, dtype):
    relative, absolute = TOLERANCES[dtype]
    for name, tensors in answers.items():
        for got, want in zip(map(np.asarray, tensors), map(unpacked, expected[name]), strict=True):
            if (got.dtype, got.shape) != (want.dtype, want.shape):
                yield f"{name} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
                continue
            close = np.isclose(got, want, relative, absolute, equal_nan=True)
            if name == "log_survival_function":
                # Past the last outcome it is the logarithm of a rounding error, which may be negative.
                close |= np.isnan(want) & (got <= np.log(4 * np.finfo(dtype).eps))
            if not np.all(close):
                yield f"{name} has {got[~close][:3]}, not {want[~close][:3]}"


def sample_faults(draw, parameters, expected, dtype):
    rows, gradients, types = sampled(draw, parameters)
    if types != expected["types"]:
        yield f"samples are {types}, not {expected['types']}"
        return
    got, want = np.mean(rows[:, None] <= unpacked(expected["cuts"]), 0), unpacked(expected["shares"])
    pooled = (got + want) / 2
    if np.any(far := abs(got - want) > SHARE_LIMIT * np.sqrt(2 * pooled * (1 - pooled) / len(rows))):
        yield f"samples have shares {got[far][:3]}, not {want[far][:3]}, at {np.argwhere(far)[:3].tolist()}"
    if expected["gradients"]:
        theirs = unpacked(expected["gradients"])
        error = np.sqrt((gradients.var(0, ddof=1) + theirs.var(0, ddof=1)) / len(theirs))
        got, want = gradients.mean(0), theirs.mean(0)
        relative, absolute = TOLERANCES[dtype]
        close = np.isclose(
            got, want, relative, absolute + GRADIENT_LIMIT * np.nan_to_num(error), equal_nan=True
        )
        if not np.all(close):
            yield f"samples have gradients {got[~close][:3]}, not {want[~close][:3]}"


def check(entry, recorded, dtype, mode):
    """Return the wrong values and the errors."""
    expected = recorded if mode == "eager" else recorded.get("compiled", recorded)
    parameters, points = parameters_of(entry, dtype), [tf.constant(unpacked(x)) for x in expected["points"]]
    asked = {name: ask for name, ask in questions.questions(entry).items() if name in expected["answers"]}

    def values(names):
        answers = MODES[mode](lambda *inputs: {name: asked[name](*inputs) for name in names})(
            parameters, points
        )
        return value_faults(answers, expected["answers"], dtype)

    def samples():
        has_gradient = bool(expected["samples"]["gradients"])
        draw = MODES[mode](lambda *inputs: questions.draw(entry.make, *inputs, has_gradient))
        return sample_faults(draw, parameters, expected["samples"], dtype)

    # One graph for all the questions saves most of the time to compile.
    groups = {name: [name] for name in asked} if mode == "eager" else {"values": list(asked)}
    tasks = {label: functools.partial(values, names) for label, names in groups.items()}
    if "samples" in expected and mode != "unsized":
        tasks["samples"] = samples
    wrong, errors = [], []
    for label, task in tasks.items():
        try:
            wrong += [f"{mode} {fault}" for fault in task()]
        except Exception:
            errors.append(f"{mode} {label}: {traceback.format_exc()}")
    return wrong, errors


def refusal(make):
    try:
        make()
    except Exception as error:
        if "Keras 2" in str(error):
            return []
    return ["it was expected to refuse, and to name Keras 2\n"]


def dtype_of(name):
    return "float32" if name in entries.FLOAT32_ONLY else "float64"


def main(options):
    path = Path(__file__).with_name("answers.json.gz")
    recorded = json.loads(gzip.decompress(path.read_bytes())) if path.exists() else {}
    if missing := entries.public_names() ^ {*entries.ENTRIES, *entries.REFUSED}:
        sys.exit(f"These have no entry, or are not public: {sorted(missing)}")
    names = sorted(
        name for name in entries.public_names() if any(fnmatch.fnmatchcase(name, p) for p in options.names)
    )
    if not names:
        sys.exit(f"Nothing matches {options.names}.")
    if options.record:
        # Most of TensorFlow's time would go to optimising the samplers' graphs, which run a few times.
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})
        for name in sorted(entries.ENTRIES.keys() & names):
            print(name, flush=True)
            try:
                recorded[name] = record(name, dtype_of(name), "eager")
            except Exception:
                recorded.pop(name, None)
                traceback.print_exc(-2)
            # Each is saved at once, so that a run that is cut short can go on from there.
            draft = path.with_suffix(".draft")
            draft.write_bytes(gzip.compress(json.dumps(recorded, sort_keys=True).encode(), 4, mtime=0))
            draft.replace(path)
        return int(recorded.keys() != entries.ENTRIES.keys())
    counts = dict.fromkeys(["agree", "refuse", "fail", "are wrong"], 0)
    for name in names:
        start = time.process_time()
        if name in entries.REFUSED:
            wrong, errors = [], refusal(entries.REFUSED[name])
        elif name not in recorded:
            wrong, errors = [], ["it has not been recorded"]
        else:
            found = [
                check(entries.ENTRIES[name], recorded[name], dtype_of(name), mode) for mode in options.modes
            ]
            wrong, errors = ([*itertools.chain(*faults)] for faults in zip(*found))
        outcome = (
            "are wrong" if wrong else "fail" if errors else "refuse" if name in entries.REFUSED else "agree"
        )
        counts[outcome] += 1
        print(f"{name}: {outcome} ({time.process_time() - start:.1f} s)", flush=True)
        for fault in wrong + errors:
            print("   ", fault, flush=True)
    print(f"Of {len(names)}:", ", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    return int(bool(counts["fail"] or counts["are wrong"]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["*"])
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=["eager", "compiled"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    if not arguments.record:
        import tailrace

        tailrace.stand_in_for_tensorflow()
        warnings.simplefilter("error", tailrace.FallbackWarning)
    # These import `tensorflow`, so they wait until it is settled who answers to that name.
    import entries
    import questions
    import tensorflow as tf

    restore_newshape()
    sys.exit(main(arguments))
