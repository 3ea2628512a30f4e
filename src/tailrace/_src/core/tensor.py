"""The operands of primitives: tensors with a value, symbolic tensors, and the cells of variables."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias

import numpy as np

from tailrace._src.core import gil, hooks, lending, types
from tailrace._src.core.buffers import export_buffers
from tailrace._src.core.dtypes import DType
from tailrace._src.core.errors import NotStaticError, OperatorNotAllowedInGraphError
from tailrace._src.core.numpy_advice import numpy_refusal
from tailrace._src.core.op_names import op_names
from tailrace._src.core.shapes import TensorShape, shape_of
from tailrace._src.core.source import located, user_line
from tailrace._src.core.types import CellType, ListType, TensorType, Type

if TYPE_CHECKING:
    from tailrace._src.core.builder import GraphBuilder
    from tailrace._src.core.graph import Node

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
CPU = "/job:localhost/replica:0/task:0/device:CPU:0"
_view_of = hooks.Service[[Any], Any]("tailrace._src.function.inspection", "view_of")


def device_name(array: Any) -> str:
    """Return the full name of the device that holds an array. One that XLA holds is not NumPy's."""
    return CPU.replace("CPU:0", getattr(array, "placement", "CPU:0"))


class Operators:
    """Python's operators, for all that acts as a tensor. `values.operators` attaches them."""

    __slots__ = ()
    # Makes `array + tensor` call the tensor's operator instead of NumPy's.
    __array_priority__ = 100

    if TYPE_CHECKING:

        def _unary(self) -> Tensor: ...
        def _binary(self, other: Any) -> Tensor: ...

        __neg__ = __pos__ = __abs__ = __invert__ = _unary
        __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _binary
        __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _binary
        __matmul__ = __rmatmul__ = __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = _binary
        __lt__ = __le__ = __gt__ = __ge__ = __getitem__ = _binary
        __eq__ = __ne__ = _binary  # type: ignore[assignment]

    def __hash__(self) -> int:
        raise TypeError(f"{type(self).__name__} is unhashable. Use its `ref()` as the key instead.")


class Reference:
    """A hashable stand-in for a tensor or variable, equal only for the same object."""

    __slots__ = ("__weakref__", "_wrapped")

    def __init__(self, wrapped: Any) -> None:
        self._wrapped = wrapped

    def deref(self) -> Any:
        """Return the tensor or variable."""
        return self._wrapped

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._wrapped is other._wrapped

    def __lt__(self, other: Reference) -> bool:
        # So that `tf.nest` can sort the keys of a dict.
        return id(self._wrapped) < id(other._wrapped) if isinstance(other, Reference) else NotImplemented

    def __hash__(self) -> int:
        return id(self._wrapped)

    def __repr__(self) -> str:
        return f"<Reference wrapping {self._wrapped!r}>"


class Tensor(Operators):
    """An immutable array with a dtype."""

    # The library's attributes are all in slots, so `__dict__` holds only what others put there.
    __slots__ = ("__dict__", "__weakref__", "dtype")
    dtype: DType
    # The operators that a class which stands for a tensor should pass on to it.
    OVERLOADABLE_OPERATORS = frozenset(
        f"__{name}__"
        for name in """
            add radd sub rsub mul rmul truediv rtruediv floordiv rfloordiv mod rmod pow rpow matmul rmatmul
            and rand or ror xor rxor lt le gt ge eq ne getitem neg abs invert
        """.split()
    )

    if TYPE_CHECKING:
        _value: Any
        assign: Callable[..., Any]  # Only a slice of a variable has it.

        @property
        def _type(self) -> Type: ...
        def numpy(self) -> Any: ...
        def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array: ...
        def __index__(self) -> int: ...

    @property
    def shape(self) -> TensorShape:
        """The shape, as far as it is known."""
        return shape_of(self._type.shape)

    @property
    def ndim(self) -> int | None:
        """The rank, or None."""
        return self.shape.rank

    @property
    def device(self) -> str:
        """The name of the device that holds the value."""
        return device_name(getattr(self, "_value", None))

    backing_device = device

    def get_shape(self) -> TensorShape:
        """Return `shape`."""
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Declare more of the shape. A graph checks the claim when it runs."""
        self.shape.assert_is_compatible_with(shape)

    def ref(self) -> Reference:
        """Return a hashable reference to this tensor."""
        return Reference(self)

    def __bool__(self) -> bool:
        raise TypeError(f"A {type(self).__name__} has no truth value. Convert it to a tensor first.")

    __nonzero__ = __bool__

    def __len__(self) -> int:
        shape = self._type.shape
        if shape == ():
            raise TypeError("Scalar tensor has no `len()`")
        if shape is None or shape[0] is None:
            message = "The length of this tensor is not known while tracing. Use `tf.shape(x)[0]`."
            raise OperatorNotAllowedInGraphError(located(message, user_line()))
        return shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if self._type.shape == ():
            raise TypeError("Cannot iterate over a scalar tensor.")
        return (self[i] for i in range(len(self)))

    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, memo: Any) -> Tensor:
        return self


def format_value(value: Any) -> str:
    """Show an array as TensorFlow does after `numpy=`."""
    text = repr(value) if isinstance(value, (np.ndarray, bytes)) else repr(value.item())
    return "\n" + text if "\n" in text else text


class EagerTensor(Tensor):
    """A tensor with a value. The array is never written, though it may be a view of another."""

    __slots__ = ("_value", "assign")

    def __init__(self, value: Array, dtype: DType) -> None:
        self._value = value
        self.dtype = dtype

    @property
    def _type(self) -> TensorType:
        return tuple.__new__(TensorType, (self.dtype, self._value.shape))

    def numpy(self) -> Any:
        """Return a copy of the value: an array, or a NumPy scalar for rank 0."""
        value = self._value
        return value.copy() if value.ndim else value[()]

    # Libraries call this to spare TensorFlow a copy.
    _numpy = numpy

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            view: Array = np.asarray(self._value, dtype, copy=False).view()
            view.flags.writeable = False
            return view
        return np.array(self._value, dtype, order="C")

    def __buffer__(self, flags: int) -> memoryview:
        array = self._value
        if type(array) is not np.ndarray or array.dtype.kind not in "biufc":
            raise BufferError(f"A {self.dtype.name} tensor on {self.device} has no buffer. Use `numpy()`.")
        if not array.flags.c_contiguous or not array.flags.aligned:
            # `np.frombuffer` keeps only the tensor alive, so the memory must be the tensor's for good.
            dense = np.array(array, order="C")
            if self._value is array:
                self._value = dense
        return memoryview(self._value).toreadonly()

    def __dlpack__(self, **options: Any) -> Any:
        # A copy, because the receiver may write to it.
        return self.__array__().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._value.__dlpack_device__()  # type: ignore[no-any-return]

    def __bool__(self) -> bool:
        return bool(self._value)

    def __int__(self) -> int:
        return int(self._scalar())

    def __float__(self) -> float:
        return float(self._scalar())

    def __complex__(self) -> complex:
        return complex(self._scalar())

    def __index__(self) -> int:
        index: int = self._value.__index__()
        return index

    def _scalar(self) -> Any:
        if self._value.size != 1:
            raise TypeError(f"A tensor of shape {self.shape} cannot be converted to a Python scalar.")
        return self._value.item()

    def __format__(self, spec: str) -> str:
        return format(self.numpy(), spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return _new_tensor, (self._value, self.dtype), vars(self) or None

    def __repr__(self) -> str:
        value = format_value(self.numpy())
        return f"<tf.Tensor: shape={self.shape}, dtype={self.dtype.name}, numpy={value}>"

    def __str__(self) -> str:
        text = str(self.numpy())
        text = "\n" + text if "\n" in text else text
        return f"tf.Tensor({text}, shape={self.shape}, dtype={self.dtype.name})"


def _new_tensor(value: Array, dtype: DType) -> EagerTensor:
    # For pickles. The class may go by TensorFlow's module, which whoever loads one need not have.
    return EagerTensor(value, dtype)


if sys.version_info < (3, 12):
    export_buffers(EagerTensor)


class EagerList(Tensor):
    """A list with a value."""

    __slots__ = ("_type", "_value")
    _type: ListType

    def __init__(self, value: Any, type_: ListType) -> None:
        self._value, self._type, self.dtype = value, type_, type_.dtype


class Cell(Tensor):
    """The storage of a variable. Graphs hold cells, so they keep no Variable or Module alive."""

    __slots__ = ("_type", "array", "lent", "variable")
    _type: CellType

    def __init__(self, array: Array, type_: CellType) -> None:
        # Code that writes in place swaps the array for its thread's id until it is done. See `lending`.
        self.array: Array | int = array
        # The array meanwhile, for a forked child: the writer's thread is not there to give it back.
        self.lent: Any = None
        lending.CELLS[id(self)] = self
        self._type, self.dtype = type_, type_.dtype
        self.variable: Callable[[], Any] | None = None

    @property
    def _value(self) -> Cell:
        return self

    @gil.atomic
    def get(self) -> Array:
        """Return the current array, waiting for any other thread's call that is writing it."""
        while isinstance(array := self.array, int):
            lending.wait_for([self])
        return array

    @gil.atomic
    def set(self, array: Array) -> None:
        """Replace the array."""
        if lending.QUEUE:
            lending.wait_for([self], [self])
        while self.array.__class__ is int:
            lending.wait_for([self], [self])
        self.array = array

    @gil.atomic
    def get_borrowed(self) -> Array:
        """Like `get`, for the call that has borrowed the cell, which then keeps it."""
        thread = threading.get_ident()
        return self.lent if self.array.__class__ is int and self.array == thread else self.get()

    @gil.atomic
    def set_borrowed(self, array: Array) -> None:
        """Like `set`, for the call that has borrowed the cell, which then keeps it."""
        thread = threading.get_ident()
        if self.array.__class__ is int and self.array == thread:
            self.lent = array
        else:
            self.set(array)

    @gil.atomic
    def replace_borrowed(self, old: Array, new: Array) -> bool:
        """Like `replace`, for the call that has borrowed the cell, which then keeps it."""
        thread = threading.get_ident()
        if self.array.__class__ is int and self.array == thread and self.lent is old:
            self.lent = new
            return True
        return self.replace(old, new)

    @gil.atomic
    def replace(self, old: Array, new: Array) -> bool:
        """Replace the array if it is still `old`. Return whether it was."""
        if lending.QUEUE:
            lending.wait_for([self], [self])
        # Python does not switch threads between these two lines, because they make no call.
        if self.array is old:
            self.array = new
            return True
        return False

    modify = lending.modify


class SymbolicTensor(Tensor):
    """A value in a graph: a parameter, or an output of a node."""

    __slots__ = ("_facts", "_node", "_origin", "_owner", "_type", "assign")
    _type: Type

    def __init__(self, type_: Type, owner: GraphBuilder, node: Node | None = None) -> None:
        self._type, self.dtype, self._owner, self._node = type_, type_.dtype, owner, node
        # For a captured parameter, the outer tensor that it stands for.
        self._origin: Tensor | None = None
        # Things worked out about this tensor, such as its static value and its dimensions.
        self._facts: dict[Any, Any] = {}

    @property
    def _outer(self) -> Tensor:
        """The tensor of the outer graph that this is a capture of, or else itself."""
        return self if self._origin is None else self._origin

    @property
    def name(self) -> str:
        """A name made from the operation that produces this tensor."""
        default = op_names(self._node.primitive.name, self._node.attrs)[0] if self._node else "Placeholder"
        return f"{self._facts.get('name', default)}:{self._facts.get('index', 0)}"

    @property
    def graph(self) -> Any:
        """The `tf.Graph` that this tensor is in."""
        return _view_of(self._owner)

    @property
    def op(self) -> Any:
        """The `tf.Operation` that produces this tensor."""
        return next(op for op in self.graph.get_operations() if any(y is self for y in op.outputs))

    def set_shape(self, shape: Any) -> None:
        """Declare more of the shape. A graph checks the claim when it runs."""
        super().set_shape(shape)
        self._type = TensorType(self.dtype, types.merge_shapes(self._type.shape, TensorShape(shape)._dims))

    def _refuse(self, use: str, advice: str) -> NoReturn:
        message = f"{use} is not allowed: it has no value while the function is traced. {advice}"
        raise OperatorNotAllowedInGraphError(located(message, user_line()))

    def __bool__(self) -> bool:
        self._refuse("Using a symbolic `tf.Tensor` as a Python `bool`", self._owner.why_unconverted())

    def __index__(self) -> int:
        self._refuse("Using a symbolic `tf.Tensor` as a Python number", "Use `tf.cast` or `tf.range`.")

    __int__ = __float__ = __index__

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise numpy_refusal(self.name)

    if not TYPE_CHECKING:

        @property
        def numpy(self):
            message = "A symbolic tensor has no `numpy()`. Return it from the function, or use `tf.print`."
            raise AttributeError(located(message, user_line()))

    def __repr__(self) -> str:
        return f"<tf.Tensor {self.name!r} shape={self.shape} dtype={self.dtype.name}>"

    def __str__(self) -> str:
        return f'Tensor("{self.name}", shape={self.shape}, dtype={self.dtype.name})'


def static_dims(x: Tensor) -> types.Dims:
    """Return the static dimensions of `x`, whose rank must be known."""
    shape = x._type.shape
    if shape is None:
        raise NotStaticError("This operation needs to know the rank of its operand.")
    return shape


def rank_of(x: Tensor) -> int:
    """Return the rank of `x`, which must be known."""
    return len(static_dims(x))


EXPORTS = {"Tensor": "Tensor"}
