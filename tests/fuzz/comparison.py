"""Runs a random program eagerly, on the interpreter and compiled, and compares all that it does."""

import contextlib
import sys
import warnings
from typing import NamedTuple

import numpy as np
from support.verify import verify

import tailrace as tf
from tailrace._src.core.context import using
from tailrace._src.core.tensor import EagerTensor
from tailrace._src.interpreter import interpret
from tailrace._src.passes.optimize import optimize


class Outcome(NamedTuple):
    results: list
    error: Exception | None
    variables: list


def compare(program, path, place=np.array, strategy=None):
    """Raise AssertionError if the modes differ, or else return what became of each call.

    The source is saved at `path`, for AutoGraph. `place` copies an argument to where compiled code reads it.
    With a strategy, each of its replicas runs the program.
    """
    path.write_text(program.source)
    variables = {}
    for i, (name, array) in enumerate(program.variables.items()):
        # Replicas that meet must stay alike. Others share some variables.
        is_mirrored = strategy and (i % 2 or "all_reduce" in program.source)
        with strategy.scope() if is_mirrored else contextlib.nullcontext():
            variables[name] = tf.Variable(array)
    names = {"tf": tf, "__name__": path.stem, **variables}
    exec(compile(program.source, path, "exec"), names)
    main = _on_replicas(strategy, names["main"], program) if strategy else names["main"]

    def run(function, arrays, place=np.array):
        for name, variable in variables.items():
            variable.assign(program.variables[name].copy())
        operands, results, error = [EagerTensor(place(a), tf.as_dtype(a.dtype)) for a in arrays], [], None
        try:
            results = [np.asarray(y) for y in tf.nest.flatten(function(*operands))]
        except (tf.errors.OpError, ValueError, IndexError) as failure:
            error = failure
        for x, array in zip(operands, arrays):
            assert np.asarray(x).tobytes() == array.tobytes(), "an argument was changed"
        # How far the other replicas got when one failed is open.
        copies = [] if strategy and error else [getattr(v, "values", [v]) for v in variables.values()]
        return Outcome(results, error, [np.asarray(x.numpy()) for x in tf.nest.flatten(copies)])

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("error", tf.FallbackWarning)
        # A failure in the middle of a loop drops its array.
        warnings.filterwarnings("ignore", "A write to a TensorArray is lost")
        function = tf.function(main, input_signature=program.signature)
        try:
            concrete = function.get_concrete_function()
        except (ValueError, IndexError, tf.errors.OpError):
            # Tracing sees both branches and the second turn of a loop, whose shapes may not fit.
            return ["refused"]
        traced = concrete._trace.program.closure
        with using(None):
            optimized = optimize(traced, [x._type for x in traced.graph.parameters[: len(program.signature)]])
        verify(traced.graph)
        verify(optimized.graph)
        exact, verdicts = len(concrete.structured_outputs[0]), []
        for number, arrays in enumerate(program.calls):
            eager, compiled = run(main, arrays), run(function, arrays, place)
            interpreted = run(lambda *xs: interpret(traced.graph, [*xs, *traced.captured]), arrays)
            try:
                # Beside a size of 0, a -1 fits any size, and a graph may choose another than eager mode.
                if "], -1])" not in program.source or all(array.size for array in arrays):
                    _assert_same(interpreted, eager, exact, f"call {number}, interpreted against eager")
                expected = interpreted
                if interpreted.error and "a check failed" not in str(interpreted.error):
                    # An operation that nothing uses is dropped, and its failure with it.
                    expected = run(lambda *xs: interpret(optimized.graph, [*xs, *optimized.captured]), arrays)
                _assert_same(compiled, expected, exact, f"call {number}, compiled against interpreted")
                verdicts.append("failed alike" if eager.error else "agreed")
            except AssertionError:
                if _largest(lambda arrays=arrays: run(main, arrays)) < 2**24:
                    raise
                verdicts.append("inexact")
    return verdicts


def _on_replicas(strategy, main, program):
    def each(*arguments):
        if tf.distribute.get_replica_context()._index and "all_reduce" not in program.source:
            arguments = [x[::-1] if x.shape.rank else x for x in arguments]
        # Results that are the same objects on all replicas would count as one replica's.
        return *main(*arguments), tf.distribute.get_replica_context().replica_id_in_sync_group

    def all_replicas(*arguments):
        found = strategy.experimental_local_results(strategy.run(each, arguments))
        return [[y for some in found for y in some[kind]] for kind in (0, 1)]

    return all_replicas


def _assert_same(actual, expected, exact, where):
    errors = f"{where}: {actual.error!r} and {expected.error!r}"
    assert (actual.error is None) == (expected.error is None), errors
    assert type(actual.error) is type(expected.error) or "eager" in where, errors
    pairs = zip(actual.results + actual.variables, expected.results + expected.variables, strict=True)
    for i, (a, b) in enumerate(pairs):
        label = f"{where}, value {i}"
        assert (a.dtype, a.shape) == (b.dtype, b.shape), f"{label}: {a.dtype}{a.shape}, {b.dtype}{b.shape}"
        if exact <= i < len(actual.results):
            # NumPy sums a column one element at a time, so its own error grows with the length.
            error = 2e-4 if b.dtype == np.float32 else 1e-11
            scale = np.abs(b[np.isfinite(b)]).max(initial=1e-3)
            np.testing.assert_allclose(a, b, error, error * scale / 20, err_msg=label)
        elif not np.array_equal(a, b):
            np.testing.assert_array_equal(a, b, label)


def _largest(call):
    """Return the largest float that the program's eager run names. Past 2**24, sums depend on their order."""
    found = [0.0]

    def watch(frame, event, argument):
        for x in frame.f_locals.values():
            if isinstance(x, EagerTensor) and x.dtype.numpy.kind in "fc":
                found.append(np.nan_to_num(np.abs(x.numpy().astype(complex)), posinf=0).max(initial=0))
        return watch

    previous = sys.gettrace()
    sys.settrace(lambda frame, *_: watch if frame.f_code.co_name == "main" else None)
    try:
        call()
    finally:
        sys.settrace(previous)
    return max(found)
