"""Random chains of operations on ragged, sparse and dense tensors, with empty rows and with no rows.

A program is text that any library can run. The values are small integers, so only a last step may round.
"""

import random
import warnings
from typing import NamedTuple

import numpy as np
from support.ragged_programs import assert_same

import tailrace

# `{a}` is an axis, `{b}` one after the first, `{k}` a small count, and `{s}` and `{t}` are slices.
_RAGGED = """
    x * 2 - 1 ; x * x % 5 ; tf.where(x > 0, x, -2 * x) ; x + tf.reverse(x, [{rank} - 1]) ; x[{s}] ; x[:, {s}]
    x[{s}, {t}] ; x[..., {s}] ; x[:, None] ; x[..., None] ; x[None] ; x[-1] ; x.values ; x[:, :, 0]
    x - tf.reduce_sum(x, {b}, keepdims=True) ; tf.reduce_sum(x, {a}, keepdims={flag})
    tf.maximum(tf.reduce_max(x, {a}), -9.5) ; tf.minimum(tf.reduce_min(x, {a}), 9.5)
    tf.reduce_prod(x % 2 + 1, {b}) ; tf.cast(tf.reduce_any(x > 0, {a}), x.dtype)
    tf.cumsum(x, {a}, {flag}, {other_flag}) ; tf.cumsum(x, {b}, {flag}, {other_flag})
    tf.concat([x, x * 2], {a}) ; tf.concat([x[:, {s}], x], 1) ; tf.concat([x.to_tensor(), x], {k} % 2)
    tf.stack([x, -x], {a}) ; tf.tile(x, {counts}) ; tf.reverse(x, [{a}]) ; tf.expand_dims(x, {a})
    x.merge_dims({b} - 1, {b}) ; x.merge_dims({a}, -1) ; x.to_tensor() ; x.to_tensor(7.0, shape={bounds})
    x.to_sparse() ; R.from_sparse(x.to_sparse()) ; x.with_row_splits_dtype(tf.int32)
    tf.gather(x, tf.range(x.nrows() * 2) * 3 % tf.maximum(x.nrows(), 1)) ; tf.gather(x, [[0, 0], [0, 0]])
    tf.gather(x, tf.ragged.range(x.row_lengths())[:, {s}], batch_dims=1)
    tf.gather(x.values, tf.ragged.range(x.row_starts(), x.row_limits(), {k} + 1))
    tf.gather(x, tf.ragged.range(tf.range(x.nrows()))[{s}]) ; tf.gather_nd(x, tf.where(x > 0))
    tf.ragged.boolean_mask(x, x > 0) ; tf.ragged.boolean_mask(x, x.row_lengths() > 1)
    tf.math.unsorted_segment_sum(x, tf.range(x.nrows()) % 2, 3)
    tf.ragged.stack_dynamic_partitions(x, x.row_lengths() % 2, 3)
    x * tf.reshape(tf.cast(x.row_lengths(), x.dtype), [-1] + [1] * ({rank} - 1))
    tf.cast(x.row_lengths({b}), x.dtype) ; tf.cast(x.bounding_shape(), x.dtype) ; tf.ones(tf.shape(x)) + x
    tf.gather(tf.reshape(tf.range(8.0), [4, 2]), tf.cast(x, tf.int32) % 4)
    tf.one_hot(tf.cast(x, tf.int32), 3)
    tf.math.bincount(tf.cast(x, tf.int32) % 4, x, minlength=4, axis=-{flag})
    tf.matmul(x, x, transpose_b=True) ; tf.matmul(x, x, transpose_a=True)
    R.from_row_lengths(x, tf.stack([0, x.nrows() // 2, x.nrows() - x.nrows() // 2]))
    R.from_value_rowids(x.values, x.value_rowids() // 2) ; R.from_uniform_row_length(tf.concat([x, x], 0), 2)
    tf.map_fn(lambda row: row[{s}] * 2, x) ; tf.map_fn(tf.reduce_sum, x, fn_output_signature=x.dtype)
    tf.cond(tf.reduce_sum(x) > 0, lambda: x[:, {s}], lambda: x[:, {t}] + 1)
    tf.while_loop(lambda i, y: i < {k}, lambda i, y: (i + 1, y[:, 1:] * 2), (0, x[:, 1:]))[1]
"""
_SPARSE = """
    x * 2.0 ; tf.abs(x) ; S.to_dense(x) ; S.to_dense(x, 3.0) ; S.add(x, S.retain(x, x.values > 0))
    S.add(x, tf.negative(tf.abs(x)), 0.5) ; S.add(x, S.to_dense(x)) ; x * S.to_dense(x) ; S.transpose(x)
    S.maximum(x, S.from_dense(S.to_dense(x)[::-1])) ; S.reduce_sum(x, {a}, {flag}, {other_flag})
    S.reduce_max(x, {a}, {flag}) ; S.concat({a}, [x, x * 3.0]) ; S.expand_dims(x, {a}) ; S.reset_shape(x)
    S.reshape(x, tf.reverse(x.dense_shape, [0])) ; S.slice(x, {counts}, [2] * {rank}) ; S.split(x, 2, {a})[1]
    S.retain(x, x.values != 1) ; S.fill_empty_rows(x, 5.0)[0] ; x.values ; S.reorder(x)
    S.sparse_dense_matmul(x, S.to_dense(x), {flag}, not {flag}) ; S.map_values(tf.multiply, x, x)
    S.sparse_dense_matmul(S.to_dense(x), x, {flag}, not {flag})
    R.from_value_rowids(x.values, x.indices[:, 0], x.dense_shape[0])
    tf.nn.safe_embedding_lookup_sparse(tf.reshape(tf.range(8.0), [4, 2]), ids(x), combiner="sum")
    tf.cast(tf.sets.difference(ids(x), ids(x * 2.0)), x.dtype) ; tf.cast(tf.sets.size(ids(x)), x.dtype)
    tf.cast(tf.sets.union(ids(x), ids(x * 3.0)), x.dtype) ; tf.cast(S.to_indicator(ids(x), 4), x.dtype)
    tf.cast(S.bincount(ids(x), axis=-1), x.dtype) ; tf.edit_distance(ids(x), ids(x * 2.0), False)
    tf.cond(tf.reduce_sum(x.values) > 0, lambda: x * 2.0, lambda: S.retain(x, x.values < 0))
"""
_DENSE = """
    R.from_tensor(x) ; R.from_tensor(x, padding=0.0) ; R.from_tensor(x, tf.range(tf.shape(x)[0]) % 3)
    S.from_dense(x) ; tf.ragged.boolean_mask(x, x > 0) ; tf.ragged.stack([x, x[1:]]) ; x[:, None] * [1.0, 2.0]
    tf.ragged.range(x % 4) ; R.from_value_rowids(x, tf.range(tf.shape(x)[0]) // 2 * 2)
"""
_ROUNDED = {
    "ragged": """
        tf.nn.softmax(x % 4, {b}) ; tf.reduce_mean(x, {a}) ; tf.math.reduce_variance(x % 4, {b})
        tf.reduce_logsumexp(x, {a}) ; tf.tanh(x) / tf.reduce_sum(tf.exp(x % 4), {b}, keepdims=True)
    """,
    "sparse": "S.softmax(x) ; tf.tanh(x) / 3.0",
    "dense": "tf.tanh(x)",
}
_EXACT = {"ragged": _RAGGED, "sparse": _SPARSE, "dense": _DENSE}
_SLICES = "1: :2 :-1 -2: ::-1 ::2 1::2 2:0:-1 3:1 :n n: -n-1::-2".split()
_LENGTHS = [0, 0, 1, 2, 3, 5], [0] * 6, [2] * 6, [0, 1, 1, 4, 9, 18]
REFUSALS = (ValueError, TypeError, IndexError, tailrace.errors.InvalidArgumentError)


class Program(NamedTuple):
    steps: list
    # For each call, the flat values and the lengths of the rows at each level.
    calls: list
    splits_dtype: str
    is_open: bool


def _data(rng, levels, inner, count):
    lengths = []
    for _ in range(levels):
        lengths.append(rng.choice(_LENGTHS[rng.choice([0, 0, 0, 0, 1, 2, 3])], count))
        count = lengths[-1].sum()
    return rng.integers(-3, 4, (count, *inner)).astype(np.float32), lengths


def argument(tf, program, call):
    flat, lengths = program.calls[call]
    return tf.RaggedTensor.from_nested_row_lengths(flat, [x.astype(program.splits_dtype) for x in lengths])


def evaluate(tf, steps, x, n=1):
    def ids(x):
        return x.with_values(tf.cast(x.values, tf.int64) % 4)

    for step in steps:
        x = eval(step, {"tf": tf, "R": tf.RaggedTensor, "S": tf.sparse, "ids": ids, "x": x, "n": n})
    return x


def parts(x):
    return [x.indices, x.values, x.dense_shape] if hasattr(x, "dense_shape") else x


def with_gradient(tf, steps, x, n):
    """Return the result, in tensors and ragged tensors, and the gradient of a weighted sum of its values."""
    with tf.GradientTape() as tape:
        tape.watch(x.flat_values)
        y = evaluate(tf, steps, x, n)
        is_sparse = isinstance(y, tf.SparseTensor)
        values = tf.reshape(y.values if is_sparse else getattr(y, "flat_values", y), [-1])
        total = tf.reduce_sum(values * tf.cast(tf.range(tf.size(values)) % 3 + 1, values.dtype))
    gradient = tape.gradient(total, x.flat_values, unconnected_gradients="zero")
    return parts(y), tf.convert_to_tensor(gradient)


def _step(chance, x, table):
    kind = {tailrace.RaggedTensor: "ragged", tailrace.SparseTensor: "sparse"}.get(type(x), "dense")
    rank = max(x.shape.rank, 1)
    return (
        chance.choice(table[kind].strip().replace("\n", " ; ").split(" ; "))
        .strip()
        .format(
            a=chance.randrange(rank),
            b=chance.randrange(1, max(rank, 2)),
            k=chance.randrange(3),
            s=chance.choice(_SLICES),
            t=chance.choice(_SLICES),
            flag=chance.random() < 0.5,
            other_flag=chance.random() < 0.5,
            counts=chance.choices([0, 1, 1, 1, 2], k=rank),
            bounds=chance.choices([None, None, 1, 3], k=rank),
            rank=rank,
        )
    )


def show(seed):
    chance, rng = random.Random(seed), np.random.default_rng(seed)
    levels, inner = chance.choice([1, 1, 2]), chance.choice([(), (), (1,), (3,)])
    calls = [_data(rng, levels, inner, count) for count in (4, chance.choice([1, 2, 7]), 0)]
    program = Program([], calls, chance.choice(["int64", "int64", "int32"]), chance.random() < 0.7)
    x, length = argument(tailrace, program, 0), chance.randint(2, 4)
    for _ in range(20):
        is_last = len(program.steps) == length - 1
        step = _step(chance, x, _ROUNDED if is_last and chance.random() < 0.3 else _EXACT)
        step = "x.to_sparse()" if not program.steps and seed % 3 == 0 else step
        try:
            y = evaluate(tailrace, [step], x)
        except REFUSALS:
            continue
        if 0 < y.shape.rank < 5:
            x = y
            program.steps.append(step)
            if is_last:
                break
    return program


def check(seed):
    tf, program = tailrace, show(seed)
    x, n = argument(tf, program, 0), tf.constant(1)
    spec = tf.RaggedTensorSpec([None, *x.shape[1:]], x.dtype, x.ragged_rank, program.splits_dtype)
    signature = [spec, tf.TensorSpec([], tf.int32)] if program.is_open else None
    compiled = tf.function(lambda x, n: with_gradient(tf, program.steps, x, n), signature, autograph=False)
    for call in range(len(program.calls) if program.is_open else 1):
        x = argument(tf, program, call)
        try:
            wanted = with_gradient(tf, program.steps, x, n)
        except REFUSALS:
            # A step may need a row that this call lacks.
            if call:
                continue
            raise
        with warnings.catch_warnings():
            warnings.simplefilter("error", tf.FallbackWarning)
            assert_same(compiled(x, n), wanted, f"call {call} of {program.steps}")
