"""`tf.types.experimental`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.function.concrete import ConcreteFunction as ConcreteFunction
    from tailrace._src.function.concrete import FunctionType as FunctionType
    from tailrace._src.function.polymorphic import Function as _GenericFunction; GenericFunction = _GenericFunction
    from tailrace._src.function.polymorphic import Function as _PolymorphicFunction; PolymorphicFunction = _PolymorphicFunction
    from tailrace._src.api.array.creation import TensorLike as TensorLike
    from tailrace._src.values.type_spec import TraceType as TraceType

_public.install(globals(), {
    "ConcreteFunction": "function.concrete:ConcreteFunction",
    "FunctionType": "function.concrete:FunctionType",
    "GenericFunction": "function.polymorphic:Function",
    "PolymorphicFunction": "function.polymorphic:Function",
    "TensorLike": "api.array.creation:TensorLike",
    "TraceType": "values.type_spec:TraceType",
})
