"""`tf.dtypes`."""

# Written by tools/generate_api.py. Change the EXPORTS tables and run `make api`.
import typing as _typing

from tailrace._src import public as _public

if _typing.TYPE_CHECKING:
    from tailrace._src.core.dtypes import DType as DType
    from tailrace._src.core.dtypes import as_dtype as as_dtype
    from tailrace._src.core.dtypes import bfloat16 as bfloat16
    from tailrace._src.core.dtypes import bool_ as _bool; bool = _bool
    from tailrace._src.api.math.casts import cast as cast
    from tailrace._src.api.math.casts import complex_ as _complex; complex = _complex
    from tailrace._src.core.dtypes import complex128 as complex128
    from tailrace._src.core.dtypes import complex64 as complex64
    from tailrace._src.core.dtypes import float64 as _double; double = _double
    from tailrace._src.core.dtypes import float16 as float16
    from tailrace._src.core.dtypes import float32 as float32
    from tailrace._src.core.dtypes import float64 as float64
    from tailrace._src.core.dtypes import float16 as _half; half = _half
    from tailrace._src.core.dtypes import int16 as int16
    from tailrace._src.core.dtypes import int32 as int32
    from tailrace._src.core.dtypes import int64 as int64
    from tailrace._src.core.dtypes import int8 as int8
    from tailrace._src.core.dtypes import resource as resource
    from tailrace._src.api.math.casts import saturate_cast as saturate_cast
    from tailrace._src.core.dtypes import string as string
    from tailrace._src.core.dtypes import uint16 as uint16
    from tailrace._src.core.dtypes import uint32 as uint32
    from tailrace._src.core.dtypes import uint64 as uint64
    from tailrace._src.core.dtypes import uint8 as uint8
    from tailrace._src.core.dtypes import variant as variant

_public.install(globals(), {
    "DType": "core.dtypes:DType",
    "as_dtype": "core.dtypes:as_dtype",
    "bfloat16": "core.dtypes:bfloat16",
    "bool": "core.dtypes:bool_",
    "cast": "api.math.casts:cast",
    "complex": "api.math.casts:complex_",
    "complex128": "core.dtypes:complex128",
    "complex64": "core.dtypes:complex64",
    "double": "core.dtypes:float64",
    "float16": "core.dtypes:float16",
    "float32": "core.dtypes:float32",
    "float64": "core.dtypes:float64",
    "half": "core.dtypes:float16",
    "int16": "core.dtypes:int16",
    "int32": "core.dtypes:int32",
    "int64": "core.dtypes:int64",
    "int8": "core.dtypes:int8",
    "resource": "core.dtypes:resource",
    "saturate_cast": "api.math.casts:saturate_cast",
    "string": "core.dtypes:string",
    "uint16": "core.dtypes:uint16",
    "uint32": "core.dtypes:uint32",
    "uint64": "core.dtypes:uint64",
    "uint8": "core.dtypes:uint8",
    "variant": "core.dtypes:variant",
})
