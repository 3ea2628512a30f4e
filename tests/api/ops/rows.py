"""The vocabulary of the op table. Each file in `table/` has a list `ROWS`:

    Row("exp", T(), dtypes=INEXACT, like=np.exp)
    Row("math.log", T(low=0.1), dtypes=INEXACT)
    Row("reduce_sum", T("a b c"), axis=[0, 2], dtypes=NUMBERS)
    Row("gather", T("N m"), Index("k", "N"), dtypes=ALL)
    Row("concat", lambda tf, x, y: tf.concat([x, y], 1), T("a b"), T("a c"), dtypes=ALL)
    Row("linalg.cholesky", T("... n n", then=lambda a: a @ a.mT + np.eye(a.shape[-1])), tolerance=10)

Every row is run eagerly and compiled, differentiated twice, and by `make interop` compared with
TensorFlow. Nothing here imports either library: rows are given the module to use.
"""

import dataclasses
import functools
import importlib
from collections.abc import Callable
from pathlib import Path

# A row's first dtype is tested most.
FLOATS = ("float32", "float64", "float16", "bfloat16")
WIDE_FLOATS = ("float32", "float64")
COMPLEX = ("complex64", "complex128")
SIGNED = ("int32", "int64", "int8", "int16")
INTEGERS = (*SIGNED, "uint8", "uint16", "uint32", "uint64")
INDICES = ("int32", "int64")
BOOL = ("bool",)
STRING = ("string",)
INEXACT = FLOATS + COMPLEX
REALS = FLOATS + INTEGERS
NUMBERS = REALS + COMPLEX
ALL = NUMBERS + BOOL + STRING


@dataclasses.dataclass(frozen=True)
class T:
    """An input with random elements.

    `shape` is words with spaces between. A number is that size. A name is a size that varies, and is
    the same wherever the row uses it: 0 or more if it is lower case, and 1 or more if it has a capital.
    A word may be a sum or product such as `N+2` or `2*k`. `...` is up to three such sizes, and `*` is
    a shape that broadcasts to `...`. The empty string is a scalar. Graphs with unknown dimensions know
    only the sizes that are plain numbers.
    """

    shape: str = "..."
    # The range of the elements, or of both parts of complex ones. Integers include `low` and exclude
    # `high`. Either may be a word as in `shape`.
    low: float | str = -3
    high: float | str = 3
    # A fixed dtype, instead of the row's.
    dtype: str | None = None
    # Changes the random array, for example by sorting it. Floats are 64-bit until afterwards.
    then: Callable | None = None
    # False keeps it out of the gradients.
    gradient: bool = True
    # Finite differences must keep this matrix Hermitian.
    symmetric: bool = False


def Index(shape, below, dtype="int32", then=None):
    """An input of integers in [0, below)."""
    return T(shape, 0, below, dtype, then)


class Row:
    """One way to call public functions, which `names` lists without the `tf.`.

    If the first argument after `names` is a function, the row is `function(tf, *inputs)`. Otherwise it is
    the first named function, called with the inputs and with `keywords`. It may return any nest.

    dtypes: those that inputs without a dtype of their own take, in turn.
    gradients: how many orders of gradient are checked. No gradient counts as zero.
    tolerance: multiplies the error allowed for the dtype.
    like: the same calculation on NumPy arrays.
    any_rank: False if the row cannot be traced without knowing its inputs' ranks.
    differs: why the values are not TensorFlow's, if they are not.
    refused: whether TensorFlow refuses the call altogether.
    costly: whether compiling it takes so long that only `make test-full` compiles and batches it.
    sound_orders: how many orders of TensorFlow's gradient are right for complex inputs. Beyond these it
        leaves out a conjugate, and disagrees with finite differences.
    """

    def __init__(
        self,
        names,
        *inputs,
        dtypes=FLOATS,
        gradients=2,
        tolerance=1,
        like=None,
        any_rank=True,
        differs=None,
        refused=False,
        costly=False,
        sound_orders=2,
        **keywords,
    ):
        self.names, self.dtypes, self.gradients = names.split(), tuple(dtypes), gradients
        self.tolerance, self.like, self.any_rank, self.differs = tolerance, like, any_rank, differs
        self.refused, self.costly, self.sound_orders = refused, costly, sound_orders
        if inputs and callable(inputs[0]):
            assert not keywords, f"the row for {names} has its own call, so {list(keywords)} would be ignored"
            self.call, self.inputs = inputs[0], inputs[1:]
        else:
            self.call, self.inputs = lambda tf, *xs: resolve(tf, self.names[0])(*xs, **keywords), inputs
        self.id = self.names[0]


def resolve(tf, name):
    """Return what a dotted name stands for."""
    return functools.reduce(getattr, name.split("."), tf)


@functools.cache
def all_rows():
    """Return the whole table. Ids such as `math:reduce_sum:2` let `pytest -k` choose rows."""
    rows = []
    for path in sorted((Path(__file__).parent / "table").glob("[a-z]*.py")):
        seen = []
        for row in importlib.import_module(f"api.ops.table.{path.stem}").ROWS:
            seen.append(row.names[0])
            row.id = f"{path.stem}:{row.names[0]}:{seen.count(row.names[0])}"
            rows.append(row)
    return rows
