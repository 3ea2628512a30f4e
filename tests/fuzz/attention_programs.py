"""Random attentions and their gradients, written in many ways, and run by strips however small they are."""

import contextlib
import random
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from fuzz import guard_pages

import tailrace as tf
from tailrace._src.native.transform import attention as pass_
from tailrace._src.native.transform import chains
from tailrace._src.primitives.nn.attention import attention

FORMS = ["matmul", "einsum", "keys first", "composite", "shared keys", "by hand"]
MASKS = [None, "causal", "added", "band", "padding", "given", "minus infinity", "bias"]


class Case(NamedTuple):
    form: str = "matmul"
    mask: str | None = None
    # Batch, heads, rows, columns, depth and width.
    sizes: tuple[int, ...] = (2, 2, 23, 37, 5, 7)
    # The operands to differentiate by, among "qkv" and "m" for a bias.
    sources: str = ""
    extra: str | None = None  # "cap", "dropout", "weights" or "entropy".
    dtype: str = "float32"
    # Which of the first four sizes the trace does not know.
    unknown: tuple[int, ...] = ()
    # The operand that holds a wild element, and that element.
    special: tuple[str, float] | None = None


def _hidden(case, logits, given):
    rows, columns = (tf.range(tf.shape(logits)[axis]) for axis in (-2, -1))
    allowed = rows[:, None] >= columns
    match case.mask:
        case "causal":
            return tf.where(allowed, logits, -1e9)
        case "added":
            return logits + (1 - tf.cast(allowed, logits.dtype)) * -1e9
        case "band":
            return tf.where(allowed & (rows[:, None] < columns + 9), logits, -1e30)
        case "minus infinity":
            return tf.where(rows[:, None] > columns, logits, -np.inf)
        case "padding" | "given":
            return tf.where(given, logits, -1e9)
        case "bias":
            return logits + given
    return logits


def _attended(case, q, k, v, given):
    if case.form == "composite":
        how = {"bias": given} if case.mask == "bias" else {"mask": given} if case.mask == "given" else {}
        operands = (tf.transpose(x, [0, 2, 1, 3]) for x in (q, k, v))
        cap = 3.0 if case.extra == "cap" else None
        return [attention(*operands, tf.constant(0.5, q.dtype), causal=case.mask == "causal", cap=cap, **how)]
    if case.form == "einsum":
        logits = tf.einsum("bqhd,bkhd->bhqk", *(tf.transpose(x, [0, 2, 1, 3]) * 1.5 for x in (q, k)))
    elif case.form == "keys first":
        logits = tf.einsum("bhkd,bhqd->bhqk", k, q)
    elif case.form == "shared keys":
        logits = tf.einsum("bhqd,bkd->bhqk", q, k[:, 0])
    else:
        logits = tf.matmul(q, k, transpose_b=True)
    logits = _hidden(case, tf.tanh(logits) * 3 if case.extra == "cap" else logits / 3, given)
    if case.form == "by hand":
        powers = tf.exp(logits - tf.stop_gradient(tf.reduce_max(logits, -1, True)))
        return [powers @ v / tf.reduce_sum(powers, -1, True)]
    weights = tf.nn.softmax(logits)
    if case.extra == "dropout":
        weights = tf.nn.experimental.stateless_dropout(weights, 0.25, [1, 2])
    y = tf.einsum("bhqk,bkd->bqhd", weights, v[:, 0]) if case.form == "shared keys" else weights @ v
    more = {"weights": [weights], "entropy": [tf.reduce_sum(weights * tf.math.log(weights + 1e-9), -1)]}
    return [y, *more.get(case.extra, [])]


def function_of(case: Case) -> Any:
    def function(x, memory, given):
        depth = case.sizes[4]
        operands = {"q": x, "k": memory[..., :depth], "v": memory[..., depth:], "m": given}
        sources = [operands[name] for name in case.sources if name != "m" or case.mask == "bias"]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            ys = _attended(case, *operands.values())
            loss = tf.reduce_sum(tf.sin(ys[0]))
        return *ys, *(tape.gradient(loss, sources, unconnected_gradients="zero") if sources else ())

    return function


def operands_of(case: Case) -> list[Any]:
    source, (batch, heads, rows, columns, depth, width) = np.random.default_rng(0), case.sizes
    x = source.standard_normal((batch, heads, rows, depth))
    memory = source.standard_normal((batch, heads, columns, depth + width))
    if case.special and x.size and memory.size:
        name, value = case.special
        (x if name == "q" else memory)[-1, 0, -1, -1 if name == "v" else 0] = value
    if case.mask == "bias":
        given = source.standard_normal((heads, rows, columns)).astype(case.dtype)
    else:
        # Some rows may see nothing at all.
        lengths = source.integers(columns + 1, size=(batch, 1, 1 if case.mask == "padding" else rows, 1))
        given = np.arange(columns) < lengths
    return [x.astype(case.dtype), memory.astype(case.dtype), given]


def signature_of(case: Case) -> list[Any]:
    x, memory, given = operands_of(case)
    batch, heads, rows, columns = (None if i in case.unknown else n for i, n in enumerate(case.sizes[:4]))
    shapes = (batch, heads, rows, x.shape[3]), (batch, heads, columns, memory.shape[3]), given.shape
    return [tf.TensorSpec(shape, array.dtype) for shape, array in zip(shapes, (x, memory, given))]


@contextlib.contextmanager
def at_any_size():
    """Sides of 4 or more go by strips of 8 rows. A mask hides columns in fours."""
    sides = dict.fromkeys(("_LEAST_SIDE", "_LEAST_ROWS", "_LEAST_MASKED_SIDE"), 4)
    with (
        mock.patch.multiple(pass_, _LEAST_BYTES=0, _MOST_WHOLE_BYTES=0, **sides),
        mock.patch.multiple(chains, _HEIGHT=8, _COLUMN_GROUP=4),
    ):
        yield


def compare(case: Case) -> None:
    """Compare compiled code with eager mode."""
    function, arrays = function_of(case), operands_of(case)
    compiled = tf.function(function, input_signature=signature_of(case), autograph=False)
    with at_any_size():
        results = compiled(*map(guard_pages.guarded, arrays))
    with np.errstate(all="ignore"):
        expected = function(*map(tf.constant, arrays))
    slack = 2e-4 if case.dtype == "float32" else 1e-10
    for got, want in zip(map(np.asarray, results), map(np.asarray, expected), strict=True):
        scale = np.abs(want[np.isfinite(want)]).max(initial=1)
        np.testing.assert_allclose(got, want, slack, slack * scale, err_msg=str(case), strict=True)


def any_case(seed: int) -> Case:
    source = random.Random(seed)
    choice = source.choice
    lengths = [3, 8, 16, 23, 32, 40, 41, 70]
    sizes = choice([0, 1, 1, 2, 2, 3]), choice([1, 2, 3]), choice(lengths), choice(lengths), choice([4, 5, 8])
    return Case(
        choice(FORMS),
        choice([*MASKS, "causal"]),
        (*sizes, choice([2, 4, 7, 16, 23])),
        choice(["", "", "qkv", "qkv", "qkvm", "q", "k", "v"]),
        choice([None, None, None, None, "cap", "dropout", "weights", "entropy"]),
        choice(["float32", "float32", "float64"]),
        choice([(), (), (), (0,), (2,), (3,), (2, 3), (0, 2, 3)]),
        (choice("qkv"), choice([np.inf, np.nan])) if source.random() < 0.25 else None,
    )


def check(seed: int) -> None:
    compare(any_case(seed))


def show(seed: int) -> str:
    return str(any_case(seed))
