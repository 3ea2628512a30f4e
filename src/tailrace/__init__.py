"""TensorFlow's `tf.function`, compiled to native code. Use it as `import tailrace as tf`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.core.dtypes import DType as DType
    from tailrace._src.core.errors import FallbackWarning as FallbackWarning
    from tailrace._src.values.indexed_slices import IndexedSlices as IndexedSlices
    from tailrace._src.core.tensor import Tensor as Tensor
    from tailrace._src.core.shapes import TensorShape as TensorShape
    from tailrace._src.values.variable import Variable as Variable
    from tailrace._src.public import VERSION as __version__
    from tailrace._src.core.dtypes import as_dtype as as_dtype
    from tailrace._src.core.dtypes import bfloat16 as bfloat16
    from tailrace._src.core.dtypes import bool_ as bool
    from tailrace._src.core.dtypes import complex128 as complex128
    from tailrace._src.core.dtypes import complex64 as complex64
    from tailrace._src.core.dtypes import float64 as double
    from tailrace import dtypes as dtypes
    from tailrace import errors as errors
    from tailrace._src.core.dtypes import float16 as float16
    from tailrace._src.core.dtypes import float32 as float32
    from tailrace._src.core.dtypes import float64 as float64
    from tailrace._src.core.dtypes import float16 as half
    from tailrace._src.core.dtypes import int16 as int16
    from tailrace._src.core.dtypes import int32 as int32
    from tailrace._src.core.dtypes import int64 as int64
    from tailrace._src.core.dtypes import int8 as int8
    from tailrace import nest as nest
    from tailrace._src.core.dtypes import resource as resource
    from tailrace._src.core.dtypes import string as string
    from tailrace._src.core.dtypes import uint16 as uint16
    from tailrace._src.core.dtypes import uint32 as uint32
    from tailrace._src.core.dtypes import uint64 as uint64
    from tailrace._src.core.dtypes import uint8 as uint8
    from tailrace._src.core.dtypes import variant as variant
    from tailrace import version as version

__all__ = [
    "DType",
    "FallbackWarning",
    "IndexedSlices",
    "Tensor",
    "TensorShape",
    "Variable",
    "__version__",
    "as_dtype",
    "bfloat16",
    "bool",
    "complex128",
    "complex64",
    "double",
    "dtypes",
    "errors",
    "float16",
    "float32",
    "float64",
    "half",
    "int16",
    "int32",
    "int64",
    "int8",
    "nest",
    "resource",
    "string",
    "uint16",
    "uint32",
    "uint64",
    "uint8",
    "variant",
    "version",
]

_public.install(globals(), {
    "DType": "core.dtypes:DType",
    "FallbackWarning": "core.errors:FallbackWarning",
    "IndexedSlices": "values.indexed_slices:IndexedSlices",
    "Tensor": "core.tensor:Tensor",
    "TensorShape": "core.shapes:TensorShape",
    "Variable": "values.variable:Variable",
    "__version__": "public:VERSION",
    "as_dtype": "core.dtypes:as_dtype",
    "bfloat16": "core.dtypes:bfloat16",
    "bool": "core.dtypes:bool_",
    "complex128": "core.dtypes:complex128",
    "complex64": "core.dtypes:complex64",
    "double": "core.dtypes:float64",
    "dtypes": "",
    "errors": "",
    "float16": "core.dtypes:float16",
    "float32": "core.dtypes:float32",
    "float64": "core.dtypes:float64",
    "half": "core.dtypes:float16",
    "int16": "core.dtypes:int16",
    "int32": "core.dtypes:int32",
    "int64": "core.dtypes:int64",
    "int8": "core.dtypes:int8",
    "nest": "",
    "resource": "core.dtypes:resource",
    "string": "core.dtypes:string",
    "uint16": "core.dtypes:uint16",
    "uint32": "core.dtypes:uint32",
    "uint64": "core.dtypes:uint64",
    "uint8": "core.dtypes:uint8",
    "variant": "core.dtypes:variant",
    "version": "",
})
