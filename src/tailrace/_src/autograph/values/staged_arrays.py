"""NumPy arrays and scalars whose values are known only when the graph runs.

Simple arithmetic on them becomes operations of the graph. For anything else the graph calls NumPy itself,
which is first tried on examples to learn the shapes and dtypes of its results.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from tailrace._src.autograph.state.tracing import UNKNOWN, refusal
from tailrace._src.autograph.values.numbers import Number, width_of
from tailrace._src.core import errors, types
from tailrace._src.core.arrays import to_array
from tailrace._src.core.context import context
from tailrace._src.core.dtypes import BY_NUMPY, DType
from tailrace._src.core.tensor import Array, EagerTensor, Operators, SymbolicTensor, Tensor
from tailrace._src.core.types import TensorType
from tailrace._src.primitives.array import indexing as ix
from tailrace._src.primitives.array.gather import gather
from tailrace._src.primitives.control.effects import callback
from tailrace._src.primitives.convert import convert
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.values.slicing import getitem

_BINARY = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "truediv": np.true_divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "pow": np.power,
    "matmul": np.matmul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_COMPARISONS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
# These mean the same for tensors as for arrays, once all operands have one floating-point dtype.
_ON_TENSORS: dict[Any, Callable[..., Tensor]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.true_divide: operator.truediv,
    np.power: operator.pow,
    np.negative: operator.neg,
    np.absolute: operator.abs,
    **{ufunc: getattr(operator, name) for name, ufunc in _COMPARISONS.items()},
    **{getattr(np, name): getattr(ew, name) for name in ("sqrt", "exp", "log", "sin", "cos", "tanh")},
    np.maximum: ew.maximum,
    np.minimum: ew.minimum,
}
_IN_PLACE_METHODS = ("fill", "partition", "put", "resize", "sort")


def has_tensor_dtype(value: Any) -> bool:
    """Whether a NumPy value holds numbers that a tensor can hold as they are."""
    return value.dtype in BY_NUMPY and value.dtype.kind not in "OSU"


class StagedArray:
    """A NumPy value. Like one, it takes the dtype of a tensor that it meets."""

    __slots__ = ("example", "tensor")
    _is_weak = _is_staged = True

    def __init__(self, tensor: Tensor, example: Any) -> None:
        self.tensor, self.example = tensor, example

    def __tf_tensor__(self, dtype: DType | None = None, name: str | None = None) -> Tensor:
        return ew.cast(self.tensor, to_array(np.zeros(1, self.example.dtype), None, dtype)[1])

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if "out" in options or method == "at":
            self._refuse()
        if method != "__call__" or options:
            return staged_call(getattr(ufunc, method), inputs, options)
        return staged_ufunc(ufunc, *inputs)

    def __array_function__(self, function: Any, kinds: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.shape, np.ndim, np.size):
            return function(self.example, *args[1:], **kwargs)
        return self._refuse() if "out" in kwargs else staged_call(function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self.example, name)
        if name in ("shape", "dtype", "ndim", "size", "itemsize"):
            return found
        if name in _IN_PLACE_METHODS:
            self._refuse()
        if not callable(found):
            return staged_call(getattr, (self, name), {})
        return lambda *args, **kwargs: staged_call(getattr(type(self.example), name), (self, *args), kwargs)

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        """Return the value in another dtype."""
        example = self.example.astype(dtype, *args, **kwargs)
        if example.dtype.kind != "f" or self.example.dtype.kind == "c":
            return staged_call(lambda x: x.astype(dtype), (self,), {})
        return StagedArray(ew.cast(self.tensor, BY_NUMPY[example.dtype]), example)

    def reshape(self, *args: Any) -> Any:
        """Return the same elements in another shape."""
        example = self.example.reshape(*args)
        return StagedArray(ix.reshape(self.tensor, example.shape), example)

    def __getitem__(self, key: Any) -> Any:
        parts = key if type(key) is tuple else (key,)
        if all(type(x) in (int, type(None), type(...)) or _is_plain_slice(x) for x in parts):
            example = self.example[key]
            return StagedArray(getitem(self.tensor, key), example)
        if any(type(x) is StagedArray and x.example.dtype.kind == "b" for x in parts):
            self._refuse()
        return staged_call(operator.getitem, (self, key), {})

    def __len__(self) -> int:
        return len(self.example)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise refusal(
            "This NumPy value is known only when the graph runs, so it cannot be changed in place, or be used"
            " where Python needs its elements. Convert it to a tensor, and use TensorFlow's operations."
        )

    __bool__ = __index__ = __int__ = __float__ = __hash__ = __array__ = __setitem__ = _refuse

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        return f"<{self.example.dtype} array of shape {self.example.shape} {UNKNOWN}"


def _is_plain_slice(key: Any) -> bool:
    return type(key) is slice and all(x is None or type(x) is int for x in (key.start, key.stop, key.step))


def rows_of(array: Array, positions: StagedArray) -> Any:
    """Return `array[positions]`, for an array that is known."""
    if positions.example.dtype.kind not in "iu" or not has_tensor_dtype(array):
        positions._refuse()
    index = ew.cast(positions.tensor, BY_NUMPY[np.dtype(np.int64)])
    rows = gather(convert(array), [ew.select(index < 0, index + len(array), index)])
    return StagedArray(rows, array[np.zeros_like(positions.example)])


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Operators)


def staged_ufunc(ufunc: Any, *inputs: Any) -> Any:
    """Apply one of NumPy's elementwise functions."""
    if any(map(_is_tensor, inputs)):
        # As for a real array, the tensor's own operator takes over.
        return NotImplemented
    if ufunc in _ON_TENSORS:
        examples = [_example(x) for x in inputs]
        with np.errstate(all="ignore"):
            example = ufunc(*examples)
        dtype = np.result_type(*map(_as_argument, examples)) if example.dtype.kind == "b" else example.dtype
        if dtype.kind == "f":
            operands = [ew.cast(_exact(x), BY_NUMPY[dtype]) for x in inputs]
            return StagedArray(_ON_TENSORS[ufunc](*operands), example)
    return staged_call(ufunc, inputs, {})


def takes_numbers(function: Any, count: int) -> bool:
    """Whether `on_numbers` can stand for a call of one of NumPy's functions with this many arguments."""
    is_cast = (function is np.float32 or function is np.float64) and count == 1
    return type(function) is np.ufunc or is_cast or (function is np.clip and count == 3)


def on_numbers(function: Any, *args: Any) -> Any:
    """Apply a NumPy function to arguments among which is a Number."""
    if type(function) is np.ufunc:
        return staged_ufunc(function, *args)
    if function is np.clip:
        value, least, most = args
        value = value if least is None else staged_ufunc(np.maximum, value, least)
        return value if most is None else staged_ufunc(np.minimum, value, most)
    return StagedArray(args[0].tensor, np.float64(1)).astype(function)


def _as_argument(value: Any) -> Any:
    return value if type(value) in (int, float, bool) else np.asarray(value)


def _exact(value: Any) -> Tensor:
    return value.tensor if type(value) in (StagedArray, Number) else convert(np.asarray(value))


def _example(value: Any) -> Any:
    """Return a value of the same type, which most functions accept: a size, a scale or probabilities."""
    if type(value) is StagedArray:
        return value.example
    if type(value) is Number:
        return type(value.example)(1)
    if type(value) is not SymbolicTensor:
        return value
    if not types.is_static(value._type.shape):
        raise refusal("NumPy cannot be given a tensor whose shape is not known while tracing.")
    shape = tuple(value.shape)
    fill = 1 / max(shape[-1], 1) if shape and value.dtype.is_floating else 1
    return np.full(shape, fill, value.dtype.numpy)[()]


def _mapped(function: Callable[[Any], Any], value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_mapped(function, x) for x in value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(_mapped(function, x) for x in value))
    if type(value) is dict:
        return {key: _mapped(function, x) for key, x in value.items()}
    return function(value)


def leaves_of(value: Any) -> list[Any]:
    """Return what is in nested lists, tuples and dicts."""
    found: list[Any] = []
    _mapped(found.append, value)
    return found


def _kept(value: Any) -> Any:
    """Return an argument as the graph keeps it."""
    if type(value) is EagerTensor:
        return value.numpy()
    if isinstance(value, np.ndarray):
        return value.copy()
    return convert(value) if _is_tensor(value) else value


def _is_staged(value: Any) -> bool:
    return type(value) in (StagedArray, Number, SymbolicTensor)


def _result_type(example: Any) -> TensorType:
    if isinstance(example, (np.ndarray, np.generic)) and has_tensor_dtype(example):
        return TensorType(BY_NUMPY[example.dtype], example.shape)
    if (width := width_of(example)) is None:
        raise refusal(f"A graph cannot hold a result of type {type(example).__name__}.")
    return TensorType(width, ())


def staged_call(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Let the graph call a Python function whose results are numbers and arrays."""
    arguments = _mapped(_kept, (tuple(args), kwargs))
    given = [x for x in leaves_of(arguments) if _is_staged(x)]
    if context.builder is None:
        raise refusal("A value that only the graph knows cannot be used under `tf.init_scope`.")
    trial_args, trial_kwargs = _mapped(_example, arguments)
    with np.errstate(all="ignore"):
        example = function(*trial_args, **trial_kwargs)
    promised = [_result_type(x) for x in leaves_of(example)]
    kinds = [type(_example(x)) for x in given]

    def call(*arrays: Array) -> list[Array]:
        values = (x.copy() if kind is np.ndarray else kind(x[()]) for x, kind in zip(arrays, kinds))
        own_args, own_kwargs = _mapped(lambda x: next(values) if _is_staged(x) else x, arguments)
        results = leaves_of(function(*own_args, **own_kwargs))
        if [np.shape(x) for x in results] != [type_.shape for type_ in promised]:
            name = getattr(function, "__name__", "NumPy")
            raise errors.invalid(f"The shape of the result of `{name}` changed. Use TensorFlow's operations.")
        return [np.array(x, type_.dtype.numpy) for x, type_ in zip(results, promised)]

    operands = [ew.stop_gradient(getattr(x, "tensor", x)) for x in given]
    outputs = iter(callback(call, operands, promised))

    def staged(leaf: Any) -> Any:
        is_numpy = isinstance(leaf, (np.ndarray, np.generic))
        return StagedArray(next(outputs), leaf) if is_numpy else Number(next(outputs), large=True)

    return _mapped(staged, example)


def _attach_binary(name: str, ufunc: Any) -> None:
    setattr(StagedArray, f"__{name}__", lambda self, other: staged_ufunc(ufunc, self, other))
    if name in _COMPARISONS:
        return
    setattr(StagedArray, f"__r{name}__", lambda self, other: staged_ufunc(ufunc, other, self))

    def in_place(self: StagedArray, other: Any) -> Any:
        result = staged_ufunc(ufunc, self, other)
        if result is NotImplemented or not isinstance(self.example, np.ndarray):
            return result
        result = result.astype(self.example.dtype)
        # Other names for the array see the change, unless only a branch or loop makes it.
        if getattr(self.tensor, "_owner", None) is not context.builder:
            return result
        self.tensor = result.tensor
        return self

    setattr(StagedArray, f"__i{name}__", in_place)


def _attach_unary(name: str, ufunc: Any) -> None:
    setattr(StagedArray, f"__{name}__", lambda self: staged_ufunc(ufunc, self))


for _name, _ufunc in (_BINARY | _COMPARISONS).items():
    _attach_binary(_name, _ufunc)
for _name, _ufunc in _UNARY.items():
    _attach_unary(_name, _ufunc)
