"""`einsum`, as transposes and pairwise contractions. Axes are never merged, so nothing is copied."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from tailrace._src.core.dispatch import rejection
from tailrace._src.core.errors import DTypeError, ShapeError
from tailrace._src.core.tensor import Tensor, rank_of
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather
from tailrace._src.primitives.control.unknown_rank import op
from tailrace._src.primitives.convert import convert_all
from tailrace._src.primitives.linalg.matmul import contract
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math.reductions import reduce
from tailrace._src.primitives.sizes import Size, broadcast_sizes, dims, expect_same, is_known

_TERM = r"[a-zA-Z]*(?:\.\.\.)?[a-zA-Z]*"
_EQUATION = re.compile(rf"({_TERM}(?:,{_TERM})*)(?:->({_TERM}))?")
# Labels for the axes under an ellipsis, which no equation can use.
_UNNAMED = "".join(map(chr, range(0x100, 0x140)))
# What an unknown dimension counts as when the order of contractions is chosen.
_TYPICAL_SIZE = 128
# Trying every order of contractions takes factorial time in the number of terms.
_MOST_SEARCHED = 5


class _Term(NamedTuple):
    """A tensor with a label for each axis."""

    tensor: Tensor
    labels: str

    def ordered(self, labels: Sequence[str]) -> Tensor:
        return ix.transpose(self.tensor, [self.labels.index(label) for label in labels])

    def keeping(self, needed: Collection[str]) -> _Term:
        """Sum over the other labels."""
        axes = [axis for axis, label in enumerate(self.labels) if label not in needed]
        if not axes:
            return self
        return _Term(reduce(self.tensor, axes), "".join(label for label in self.labels if label in needed))


@functools.lru_cache(maxsize=1024)
def _parse(equation: str, ranks: tuple[int, ...]) -> tuple[tuple[str, ...], str]:
    """Return the labels of each operand and of the result, with every ellipsis spelled out."""
    match = _EQUATION.fullmatch("".join(equation.split()))
    if match is None:
        raise ValueError(f"einsum: {equation!r} is not an equation such as 'ij,jk->ik'.")
    terms, output = match[1].split(","), match[2]
    if len(terms) != len(ranks):
        raise ValueError(f"einsum: {equation!r} has {len(terms)} operands, but {len(ranks)} were given.")
    letters = "".join(terms).replace(".", "")
    if output is None:
        output = "..." + "".join(sorted(label for label in letters if letters.count(label) == 1))
    if missing := sorted(set(output) - set(letters) - {"."}):
        raise ValueError(f"einsum: the output of {equation!r} has labels that no operand has: {missing}")
    spares = [rank - len(term.replace(".", "")) for term, rank in zip(terms, ranks)]
    for term, rank, spare in zip(terms, ranks, spares):
        if spare < 0 or (spare and "..." not in term):
            raise ShapeError(f"the labels {term!r} in {equation!r} do not fit an operand of rank {rank}")
    unnamed = _UNNAMED[: max(spares)]
    if unnamed and "..." not in output:
        raise ShapeError(f"the output of {equation!r} has no ellipsis for the operands' broadcast axes")
    spelled = (term.replace("...", unnamed[len(unnamed) - spare :]) for term, spare in zip(terms, spares))
    return tuple(spelled), output.replace("...", unnamed)


def _broadcast(terms: Sequence[_Term]) -> list[_Term]:
    """Make the axes under the ellipses agree. One that is known to be 1 is dropped instead of repeated."""
    seen: dict[str, list[tuple[Size]]] = {}
    for x, labels in terms:
        for label, n in zip(labels, dims(x)):
            if label in _UNNAMED:
                seen.setdefault(label, []).append((n,))
    if not seen:
        return list(terms)
    full = {label: broadcast_sizes(*sizes)[0] for label, sizes in seen.items()}
    result = []
    for x, labels in terms:
        axes = [
            (label, n)
            for label, n in zip(labels, dims(x))
            if not is_known(n, 1) or is_known(full.get(label, 1), 1)
        ]
        if len(axes) < len(labels):
            x = ix.reshape(x, [n for _, n in axes])
        x = ix.broadcast(x, [full.get(label, n) for label, n in axes])
        result.append(_Term(x, "".join(label for label, _ in axes)))
    return result


def _without_repeats(term: _Term) -> _Term:
    """Take the diagonal along axes that share a label."""
    for label in dict.fromkeys(term.labels):
        if (count := term.labels.count(label)) > 1:
            perm = sorted(range(len(term.labels)), key=lambda axis: term.labels[axis] == label)
            x = ix.transpose(term.tensor, perm)
            first, *others = dims(x)[-count:]
            for n in others:
                x = expect_same(x, [first], [n], "einsum", f"the axes labelled {label!r}")
            x = gather(x, [ix.iota(first)] * count, len(perm) - count)
            term = _Term(x, term.labels.replace(label, "") + label)
    return term


def _check_sizes(terms: Sequence[_Term]) -> dict[str, int]:
    """Return the size of each label, where some operand shows it."""
    sizes: dict[str, int] = {}
    for x, labels in terms:
        for label, n in zip(labels, dims(x)):
            if is_known(n) and sizes.setdefault(label, n) != n:
                shapes = ", ".join(str(term.tensor.shape) for term in terms)
                raise ShapeError(f"axes labelled {label!r} have sizes {sizes[label]} and {n} in {shapes}")
    return sizes


def _product(left: _Term, right: _Term, needed: Collection[str]) -> _Term:
    """Multiply two terms, and sum over the labels that are not needed afterwards."""
    left, right = left.keeping({*needed, *right.labels}), right.keeping({*needed, *left.labels})
    batch = [label for label in left.labels if label in right.labels and label in needed]
    inner = [label for label in left.labels if label not in needed]
    rows = [label for label in left.labels if label not in right.labels]
    columns = [label for label in right.labels if label not in left.labels]
    a, b = left.ordered(batch + rows + inner), right.ordered(batch + inner + columns)
    return _Term(contract(a, b, len(batch), len(inner)), "".join(batch + rows + columns))


@functools.lru_cache(maxsize=1024)
def _cheapest_order(terms: tuple[str, ...], output: str, sizes: tuple[tuple[str, int], ...]) -> list[Any]:
    """Return groups of positions. Each group leaves the list of terms, and its product joins the end."""
    number = {label: i for i, label in enumerate(dict.fromkeys("".join(terms)))}
    known, arguments = dict(sizes), list[Any]()
    for labels in terms:
        shape = [max(known.get(label, _TYPICAL_SIZE), 1) for label in labels]
        arguments += [np.broadcast_to(False, shape), [number[label] for label in labels]]
    search = "optimal" if len(terms) <= _MOST_SEARCHED else "greedy"
    return np.einsum_path(*arguments, [number[label] for label in output], optimize=(search, 2**62))[0][1:]


def _with_repeats(x: Tensor, output: str) -> Tensor:
    """Put `x` on the diagonal of axes that share a label."""
    repeats = [axis for axis, label in enumerate(output) if output.index(label) < axis]
    x = ix.insert_axes(x, repeats)
    for axis in repeats:
        first = output.index(output[axis])
        index = ix.positions(x, first)
        swap = [{first: axis, axis: first}.get(i, i) for i in range(len(output))]
        x = ew.select(index == ix.transpose(index, swap), x, 0)
    return x


@op
def _einsum(equation: str, operands: list[Tensor]) -> Tensor:
    try:
        ew.common_dtype([x._type for x in operands], ew.NUMBERS)
        inputs, output = _parse(equation, tuple(map(rank_of, operands)))
        terms = _broadcast(list(map(_Term, operands, inputs)))
        sizes = _check_sizes(terms)
    except (ShapeError, DTypeError) as error:
        raise rejection(error, "einsum") from None
    terms = list(map(_without_repeats, terms))
    unique = "".join(dict.fromkeys(output))
    order = [tuple(range(len(terms)))]
    if len(terms) > 2:
        order = _cheapest_order(tuple(term.labels for term in terms), unique, tuple(sizes.items()))
    for group in order:
        product, *factors = (terms[i] for i in sorted(group))
        terms = [term for i, term in enumerate(terms) if i not in group]
        while factors:
            factor = factors.pop(0)
            product = _product(product, factor, unique + "".join(term.labels for term in terms + factors))
        terms.append(product)
    return _with_repeats(terms[0].keeping(unique).ordered(unique), output)


def einsum(equation: str, *inputs: Any, **kwargs: Any) -> Tensor:
    """Multiply tensors and sum over axes as an equation such as `"ij,jk->ik"` says.

    The keywords `name` and `optimize` are accepted. The order of contractions is always optimised.
    """
    if unknown := sorted(set(kwargs) - {"name", "optimize"}):
        raise TypeError(f"einsum: unknown keyword arguments {unknown}. It takes `name` and `optimize`.")
    tensors, terms = convert_all(inputs), "".join(equation.split()).partition("->")[0].split(",")
    for i, (x, term) in enumerate(zip(tensors, terms)):
        if x._type.shape is None and "." not in term:
            tensors[i] = ix.refine(x, (None,) * len(term))
    return _einsum(equation, tensors)


EXPORTS = {"einsum": "einsum linalg.einsum"}
