"""Random calls of the functions of strings, whose native kernels must give what Python and RE2 do."""

import contextlib
import random
import struct
from unittest import mock

import numpy as np

import tailrace as tf
from tailrace._src.primitives.strings import kernels, regex

_PIECES = [*(c.encode() for c in "aaabbcAZz019  ,,._-<>[]\\\n\t\r\0éÉ€¿😀"), b"ab", b"a b", b"\x1c"]
_BROKEN = [b"\xff", b"\x80", b"\xc3", b"\xc0\x80", b"\xed\xa0\x80", b"\xe0\x80\x80", b"\xf4\x90\x80\x80"]
_ATOMS = r"""a a b c A 0 , é € . . \. \s \S \w \W \d \n \\ [ab] [^a] [^ab,] [a-z] []a] [^]a] [[:punct:]] [é-€]
    [\w-] [a\]] [[a] \x41 \pL \PL \p{Lu} \x{e9} ] } [^¿a-z] ^ $ \b \B \A \z { \Qa.\E \141""".split()
_REPEATS = [""] * 12 + "* + ? * + *? +? ?? {2} {1,2} {0,2}? {2,} {0} {,2} {02}".split()
_ODD_NUMBERS = (
    "inf -nan 0x1p3 1_0 1e 1e+ . - -0 -0.0 1. .5 1e400 1e-400 5e-324 1e23 9007199254740993 0e999 1.2.3"
)


@contextlib.contextmanager
def using_kernels(always):
    least = 0 if always else np.inf
    with (
        mock.patch.multiple(kernels, LEAST_FOR_KERNEL=least, WORTH_COMPILING=0),
        mock.patch.object(regex, "_WORTH_TRANSLATING", 0),
    ):
        yield


def _texts(rng, shape):
    pieces = rng.choice([_PIECES[:16], _PIECES, _PIECES + _BROKEN])
    lengths = rng.choices([0, 1, 2, 3, 5, 8, 15, 16, 17, 32, 50], k=int(np.prod(shape)))
    return tf.constant(
        kernels.objects([b"".join(rng.choices(pieces, k=n)) for n in lengths], shape), tf.string
    )


def _pattern(rng, depth=2):
    def item():
        if depth and rng.random() < 0.25:
            return rng.choice(["(", "(", "(?:"]) + _pattern(rng, depth - 1) + ")" + rng.choice(_REPEATS)
        return rng.choice(_ATOMS) + rng.choice(_REPEATS)

    return "|".join(
        "".join(item() for _ in range(rng.randrange(4))) for _ in range(rng.choice([1, 1, 1, 2, 3]))
    )


def _float(rng):
    if rng.random() < 0.3:
        return repr(struct.unpack("d", rng.randbytes(8))[0])
    if rng.random() < 0.3:
        # Halfway between two floats, or nearly.
        return f"{(2 * rng.getrandbits(52) + 2**53 + 1 << rng.randrange(12)) + rng.randrange(-1, 2)}"
    digits = ["".join(rng.choices("0123456789", k=rng.choice([1, 2, 3, 9, 19, 25]))) for _ in range(2)]
    return (
        rng.choice(["", "-", " +"]) + ".".join(digits) + rng.choice(["", " ", f"e{rng.randint(-320, 320)}"])
    )


def _to_number(rng, _):
    dtype = rng.choice([tf.float32, tf.float64, tf.float64, tf.int32, tf.int64, tf.uint32, tf.uint64])
    if dtype.is_integer:
        numbers = [str(rng.randint(dtype.min, dtype.max) >> rng.randrange(40)) for _ in range(50)]
        odd = [str(dtype.max + 1), str(dtype.max), str(dtype.min - 1), " +7 ", "0" * 5000, "1.0", "-0"]
    else:
        numbers, odd = [_float(rng) for _ in range(200)], _ODD_NUMBERS.split()
    numbers += rng.choices([*odd, "", "1\0", "1 2"], k=rng.randrange(3))
    return lambda: tf.strings.to_number(numbers, dtype)


def _as_string(rng, _):
    x = np.array([-(2**63), 2**63 - 1, 0, *(rng.randint(-(2**63), 2**63 - 1) >> i for i in range(64))])
    x = x.astype(rng.choice(["int64", "int64", "int8", "uint32", "uint64"]))
    return lambda: tf.as_string(x)


def _replace(rng, x):
    pattern = rng.choice(["", "", "", "(?i)", "(?s)"]) + _pattern(rng)
    rewrite = rng.choice(
        ["", "-", r" \0 ", r"<\1>" if "(" in pattern else "é", r"\2\\\1" if ")(" in pattern else ""]
    )
    everywhere = rng.random() < 0.8
    return lambda: tf.strings.regex_replace(x, pattern, rewrite, everywhere)


def _full_match(rng, x):
    pattern = _pattern(rng) + rng.choice(["", ".*"])
    return lambda: tf.strings.regex_full_match(x, pattern)


def _substr(rng, x):
    x, unit = x + rng.choice(["", "abc"]), rng.choice(["BYTE", "UTF8_CHAR"])
    start, count = ([rng.randint(-3, most) for _ in range(x.shape[-1])] for most in (3, 20))
    return lambda: tf.strings.substr(x, start, count, unit)


def _split(rng, x):
    separator = rng.choice([b"", b",", b" ", b"\0", b"\xc3", b"ab"])
    return lambda: kernels.split(x.numpy().ravel(), separator)


def _find(rng, x):
    words = np.concatenate([x.numpy().ravel(), x.numpy().ravel()[::3]])
    texts = np.concatenate([words, words + b"\0", b"a" + words])
    return lambda: (
        kernels.Vocabulary(words).find(texts),
        tf.unique_with_counts(tf.constant(texts, tf.string)),
    )


def _from_floats(rng, _):
    x = [rng.randint(-999, 999) / 2 ** rng.randrange(12) for _ in range(40)] + [
        0.0,
        -0.0,
        np.nan,
        np.inf,
        5e-324,
    ]
    x += [rng.uniform(-1, 1) * 10.0 ** rng.randint(-25, 25) for _ in range(40)]
    numbers, precision = tf.constant(x, rng.choice([tf.float32, tf.float64])), rng.randint(-1, 21)
    return lambda: tf.as_string(numbers, precision)


def _simple(rng, x):
    encoding, glue = rng.choice(["", "utf-8"]), rng.choice(["", ", "])
    return lambda: [
        tf.strings.lower(x, encoding),
        tf.strings.upper(x, encoding),
        tf.strings.strip(x),
        tf.strings.length(x, "UTF8_CHAR" if encoding else "BYTE"),
        tf.strings.join([x, "-", x[::-1]], glue),
        tf.strings.reduce_join(x, 0, separator=glue),
        tf.strings.reduce_join(x, separator=glue),
    ]


@tf.function(input_signature=[tf.TensorSpec([None, None], tf.string)] * 2)
def _compared(x, y):
    return x == y, x != y


def _equal(rng, x):
    other = rng.choice([tf.strings.lower(x), x[:1], x[:, ::-1], x[:2]])
    return lambda: _compared(x, other)


_CALLS = [
    _to_number,
    _as_string,
    _replace,
    _replace,
    _full_match,
    _substr,
    _split,
    _find,
    _from_floats,
    _simple,
    _equal,
]


def _outcome(call):
    try:
        arrays = [np.asarray(x) for x in tf.nest.flatten(call())]
    except tf.errors.InvalidArgumentError as error:
        return error.message
    return [(x.dtype, x.shape, x.tolist() if x.dtype == object else x.tobytes()) for x in arrays]


def check(seed):
    rng = random.Random(seed)
    texts = _texts(rng, rng.choice([(8, 5), (8, 5), (40, 1), (1, 3), (0, 2), (3, 0)]))
    call = _CALLS[seed % len(_CALLS)](rng, texts)
    with using_kernels(False):
        expected = _outcome(call)
    with using_kernels(True):
        assert _outcome(call) == expected, [cell.cell_contents for cell in call.__closure__]
