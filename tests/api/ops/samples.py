"""Seeded inputs for the rows of the op table."""

import math
import os
import zlib

import ml_dtypes
import numpy as np

# TAILRACE_OPS=full tests every dtype in every kind of graph. A number picks another quick share.
_SETTING = os.environ.get("TAILRACE_OPS", "0")
FULL = _SETTING == "full"

# What a named size may be. 17 and 35 leave a remainder after whole vectors of any width.
_SIZES = {"plain": (2, 3, 4, 5), "awkward": (1, 1, 2, 7, 17, 35), "empty": (1, 2, 3)}
_MOST_ELEMENTS = 4000
KINDS = tuple(_SIZES)


def generator(row, purpose):
    """Return random numbers that do not depend on which other tests run."""
    return np.random.default_rng(zlib.crc32(f"{row.id} {purpose} {_SETTING}".encode()))


class Sizes:
    """One choice of all the sizes that a row names. `like` gives the ranks of an earlier choice."""

    def __init__(self, row, rng, kind="plain", like=None):
        self.row = row
        self.rank = like.rank if like else int(rng.integers(kind != "awkward", 4 if kind == "awkward" else 3))
        self.dropped = like.dropped if like else int(rng.integers(self.rank + 1))
        self.leading = [f"leading{i}" for i in range(self.rank)]
        names = self.names()
        self.named = {name: int(rng.choice(_SIZES[kind])) for name in names}
        self.stretched = {name for name in self.leading if rng.random() < 0.4}
        while max(map(math.prod, map(self.shape, row.inputs)), default=0) > _MOST_ELEMENTS:
            largest = max(names, key=self.named.get, default=None)
            if largest is None or self.named[largest] == 1:
                break
            self.named[largest] //= 2
        if kind == "empty" and (optional := [name for name in names if name.islower()]):
            self.named[str(rng.choice(optional))] = 0

    def names(self):
        """Return the names of the sizes that vary."""
        words = [word for x in self.row.inputs for word in self._words(x)]
        words += [bound for x in self.row.inputs for bound in (x.low, x.high) if isinstance(bound, str)]
        return sorted({name for word in words for name in _factors(word) if not name.isdigit()})

    def _words(self, x):
        spans = {"...": self.leading, "*": self.leading[self.dropped :]}
        return [part for word in x.shape.split() for part in spans.get(word, [word])]

    def value(self, word):
        """Work out a number or a word."""
        if not isinstance(word, str):
            return word
        terms = (_factors(term) for term in word.split("+"))
        return sum(math.prod(int(f) if f.isdigit() else self.named[f] for f in term) for term in terms)

    def shape(self, x):
        """Return the shape of an input."""
        ones = self.stretched if "*" in x.shape.split() else ()
        return tuple(1 if word in ones else self.value(word) for word in self._words(x))

    def partial_shape(self, x):
        """Return the shape of an input, with None for each size that varies."""
        return [int(word) if word.isdigit() else None for word in self._words(x)]

    def arrays(self, dtype, rng):
        """Return the row's inputs."""
        return [self._array(x, x.dtype or dtype, rng) for x in self.row.inputs]

    def _array(self, x, dtype, rng):
        shape, low, high = self.shape(x), self.value(x.low), self.value(x.high)
        if dtype == "bool":
            array = rng.random(shape) < 0.5
        elif dtype == "string":
            array = rng.choice(np.array([b"", b"a", b"Bc", b"d e", "é".encode()], object), shape)
        elif "int" in dtype:
            low = max(math.ceil(low), np.iinfo(dtype).min)
            array = rng.integers(low, max(math.ceil(high), low + 1), shape)
        else:
            array = rng.uniform(low, high, shape)
            if "complex" in dtype:
                array = array + 1j * rng.uniform(low, high, shape)
        numpy = {"string": object, "bfloat16": ml_dtypes.bfloat16}.get(dtype, dtype)
        array = np.asarray(array, object if dtype == "string" else None)
        return np.asarray(x.then(array) if x.then else array).astype(numpy)

    def __repr__(self):
        return f"shapes {[self.shape(x) for x in self.row.inputs]}"


def _factors(word):
    return word.replace("+", "*").split("*")
