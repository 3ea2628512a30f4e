"""Every row of the op table: compiled against eager, eager against NumPy, and gradients against slopes."""

import numpy as np
import pytest
from api.ops import checks
from api.ops.graphs import compare_in_one_graph
from api.ops.rows import all_rows
from api.ops.samples import FULL, KINDS, Sizes, generator

import tailrace as tf


def over(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.id)


@over([row for row in all_rows() if FULL or not row.costly])
def test_compiled_matches_eager(row):
    rng = generator(row, "compiled")
    if FULL:
        orders = dict.fromkeys(row.dtypes, 2)
        for kind in KINDS:
            compare_in_one_graph(row, "shape", orders, [kind], rng)
        compare_in_one_graph(row, "rank", orders, KINDS * 3, rng)
        if row.any_rank:
            compare_in_one_graph(row, "nothing", orders, KINDS, rng)
        return
    # Compiling is the cost, so each row gets one graph. Among them the rows cover every combination.
    known = rng.choice(["rank", "shape", "nothing" if row.any_rank else "rank"], p=[0.6, 0.25, 0.15])
    orders = {str(rng.choice(row.dtypes)): 0, row.dtypes[0]: int(rng.choice(3, p=[0.4, 0.5, 0.1]))}
    kinds = {"rank": KINDS, "shape": [rng.choice(KINDS, p=[0.3, 0.6, 0.1])], "nothing": ["awkward"]}[known]
    compare_in_one_graph(row, known, orders, kinds, rng)


@over(all_rows())
def test_eager_takes_every_dtype(row):
    rng = generator(row, "eager")
    for kind in KINDS if FULL else ["plain"]:
        sizes = Sizes(row, rng, kind)
        for dtype in row.dtypes:
            arrays = sizes.arrays(dtype, rng)
            results = checks.values(tf, row, checks.tensors(tf, arrays))
            actual = checks.to_numpy(results)
            assert [a.dtype for a in actual] == [np.dtype(y.dtype.as_numpy_dtype) for y in results]
            if row.like and all(a.size for a in arrays):
                wide = [a.astype(np.float64) if "float" in a.dtype.name else a for a in arrays]
                with np.errstate(all="ignore"):
                    wanted = tf.nest.flatten(row.like(*wide))
                    wanted = [np.asarray(b).astype(a.dtype) for a, b in zip(actual, wanted, strict=True)]
                error = row.tolerance * checks.allowed_error(arrays)
                checks.assert_same(actual, wanted, error, f"{dtype}, {sizes}")


def most_precise(dtypes):
    """Return the best real dtype and the best complex one, of those that a row has."""
    choices = ("float64", "float32"), ("complex128", "complex64")
    return [found[0] for pair in choices if (found := [dtype for dtype in pair if dtype in dtypes])]


def gradient_dtypes(row):
    free = [x for x in row.inputs if x.gradient and x.dtype is None]
    fixed = most_precise([x.dtype for x in row.inputs if x.gradient])
    return (free and most_precise(row.dtypes)) or (fixed and row.dtypes[:1])


@over([row for row in all_rows() if row.gradients and gradient_dtypes(row)])
def test_gradients_match_finite_differences(row):
    rng = generator(row, "slopes")
    for dtype in gradient_dtypes(row):
        for kind in ["plain"] * (3 if FULL else 1):
            compare_with_slopes(row, Sizes(row, rng, kind).arrays(dtype, rng), rng)


def compare_with_slopes(row, arrays, rng):
    inputs = checks.tensors(tf, arrays)
    offsets = checks.offsets_for(tf, row, inputs, rng)
    found = checks.derivatives(tf, row, inputs, offsets, row.gradients)
    coarse = checks.allowed_error([*arrays, *checks.to_numpy(found[0])]) > 1e-6
    steps, error = ((1e-2, 1e-3, 2e-4), 2e-2) if coarse else ((1e-6, 1e-7, 1e-4), 1e-5)

    def losses(i, moved):
        nearby = [*inputs[:i], tf.constant(np.asarray(moved, arrays[i].dtype)), *inputs[i + 1 :]]
        groups = checks.derivatives(tf, row, nearby, offsets, row.gradients - 1)
        return np.array([float(checks.loss(tf, *pair)) for pair in zip(groups, offsets)])

    for place, i in enumerate(checks.varied(row, inputs)):
        x = arrays[i]
        direction = rng.uniform(-1, 1, x.shape) + (
            1j * rng.uniform(-1, 1, x.shape) if x.dtype.kind == "c" else 0
        )
        if row.inputs[i].symmetric:
            direction = direction + np.conj(np.swapaxes(direction, -1, -2))
        terms = [np.real(np.conj(group[place].numpy()) * direction) for group in found[1:]]
        claimed = np.array([term.sum() for term in terms])
        bounds = row.tolerance * error * np.array([1 + np.abs(term).sum() for term in terms])
        # One step may cross a kink and another may drown in rounding, so any of them may agree.
        agreed = np.zeros(len(claimed), bool)
        for step in steps:
            slopes = (losses(i, x + step * direction) - losses(i, x - step * direction)) / (2 * step)
            agreed |= np.abs(slopes - claimed) <= bounds
            if agreed.all():
                break
        assert agreed.all(), f"input {i} ({x.dtype}, {x.shape}): gradients give {claimed}, slopes {slopes}"
