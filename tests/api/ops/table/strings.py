"""Functions of strings."""

import base64
import zlib

import numpy as np
from api.ops.rows import BOOL, COMPLEX, INTEGERS, STRING, WIDE_FLOATS, Row, T


def each(function):
    return np.vectorize(function, [object])


def text(name, *inputs, **more):
    return Row(f"strings.{name}", *inputs, dtypes=STRING, **more)


PADDED = T(then=each(lambda s: b" " + s + b"xyz\n"))

ROWS = [
    Row("strings.as_string", T(), dtypes=WIDE_FLOATS + INTEGERS + BOOL + COMPLEX + STRING, gradients=0),
    Row("strings.as_string", T(), precision=2, width=8, fill="0", dtypes=WIDE_FLOATS, gradients=0),
    Row("strings.as_string", T(low=-1e6, high=1e7), shortest=True, dtypes=WIDE_FLOATS, gradients=0),
    Row("strings.as_string", T(), precision=1, scientific=True, dtypes=WIDE_FLOATS, gradients=0),
    Row(
        "strings.to_number",
        lambda tf, x: tf.strings.to_number(tf.strings.as_string(x), x.dtype),
        T(low=-99, high=99, then=np.round),
        dtypes=("float32", "float64", "int32", "int64"),
        gradients=0,
        like=lambda x: x,
    ),
    Row(
        "strings.format",
        lambda tf, x, y: tf.strings.format("{} and {}!", (x, y), summarize=2),
        T("A B"),
        T(""),
        dtypes=("int32", "float32", "bool", "string"),
        gradients=0,
    ),
    text(
        "join",
        lambda tf, x, y: tf.strings.join([x, "k", y], "-"),
        T(),
        T(),
        like=each(lambda a, b: a + b"-k-" + b),
    ),
    text("reduce_join", T(), separator=",", like=lambda x: np.array(b",".join(x.flat), object)),
    text("reduce_join", T("a b c"), axis=[0, -1], keepdims=True, separator="/"),
    text("to_hash_bucket", T(), num_buckets=2**62),
    text("to_hash_bucket_fast", T(), num_buckets=1000003),
    text("to_hash_bucket_strong", T(), num_buckets=97, key=[5, -6]),
    Row("fingerprint", T("a b"), dtypes=("string", "float32", "int64", "bool"), gradients=0),
    text("unsorted_segment_join", T("A B"), T("A", 0, 3, "int32"), num_segments=4, separator="+"),
    Row("io.encode_base64", T(), pad=True, dtypes=STRING, like=each(base64.urlsafe_b64encode)),
    Row("io.decode_base64", T(then=each(base64.urlsafe_b64encode)), dtypes=STRING),
    Row("io.decode_compressed", T(then=each(zlib.compress)), compression_type="ZLIB", dtypes=STRING),
    Row(
        "io.serialize_tensor io.parse_tensor",
        lambda tf, x: tf.ensure_shape(tf.io.parse_tensor(tf.io.serialize_tensor(x), x.dtype), x.shape),
        T(),
        dtypes=("float32", "int64", "bool", "string"),
        gradients=0,
        like=lambda x: x,
    ),
    text("length", T(), like=each(len)),
    text("length", T(), unit="UTF8_CHAR", like=each(lambda s: len(s.decode()))),
    text("lower", T(), like=each(bytes.lower)),
    text("upper", T(), encoding="utf-8", like=each(lambda s: s.decode().upper().encode())),
    text("strip", PADDED, like=each(bytes.strip)),
    text("substr", PADDED, pos=1, len=2, unit="UTF8_CHAR", like=each(lambda s: s.decode()[1:3].encode())),
    text("substr", T("A B", then=PADDED.then), T("B", -4, 4, "int32"), T("B", 0, 4, "int32")),
    text("split", T("", then=PADDED.then), any_rank=False),
    text("regex_full_match", T(), pattern=r"\w+"),
    text("regex_replace", T(), pattern=r"([a-z])|\s", rewrite=r"<\1>"),
]
