"""Each operation of the native back end, against the interpreter's rule for it."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from support.lanes import Job, assert_same, processor, run

from tailrace._src.core import dtypes
from tailrace._src.core.dtypes import as_dtype
from tailrace._src.core.errors import DTypeError
from tailrace._src.core.types import TensorType
from tailrace._src.native.codegen import scalars
from tailrace._src.native.codegen.math.special import SERIES
from tailrace._src.primitives.math import elementwise as ew
from tailrace._src.primitives.math import special

INTEGERS = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64]
FLOATS = [np.float32, np.float64]
HALVES = [np.float16, ml_dtypes.bfloat16]
ARITHMETIC = ["add", "subtract", "multiply", "maximum", "minimum", "equal", "not_equal", "less", "less_equal"]
SPECIAL = {
    name: primitive
    for name, primitive in vars(special).items()
    if isinstance(primitive, ew.Elementwise) and name not in SERIES
}


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def samples(dtype, count=24):
    rng = np.random.default_rng(0)
    if dtype is np.bool_:
        return np.array([False, True])
    if dtype in INTEGERS:
        info = np.iinfo(dtype)
        edges = [0, 1, 2, 3, 7, -1, -2, -7, info.bits - 1, info.bits, info.min, info.min + 1, info.max]
        rest = rng.integers(info.min, info.max, count, dtype) >> rng.integers(0, info.bits, count, dtype)
        return np.concatenate([np.array([n for n in edges if n >= info.min], dtype), rest])
    info = ml_dtypes.finfo(dtype)
    edges = [0, 0.1, 0.5, 1, 1.5, 2.5, 3, 1e9, 1e17, info.smallest_subnormal, info.max, np.inf, np.nan]
    sizes = np.concatenate([np.array(edges, float), np.exp(rng.normal(0, 6, count))]).astype(dtype)
    return np.concatenate([sizes, -sizes])


def pairs(dtype):
    return [x.ravel() for x in np.meshgrid(samples(dtype), samples(dtype))]


def check(cases, lane_counts):
    """Each case is an operation, its expected result and its operands."""
    cases = [(case, lanes) for case in cases for lanes in lane_counts]
    found = run([Job(op, expected.dtype, operands, lanes) for (op, expected, *operands), lanes in cases])
    for result, ((op, expected, *operands), lanes) in zip(found, cases):
        assert_same(result, expected, (op, [getattr(x, "dtype", x) for x in operands], lanes))


def interpreted(op, *operands):
    return op, getattr(ew, op).evaluate(*np.broadcast_arrays(*operands)).copy(), *operands


def with_constant(op, x, n):
    return op, getattr(ew, op).evaluate(x, np.array(n, x.dtype)), x, n


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(dtype):
    a, b = pairs(dtype)
    bits = ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"]
    cases = [interpreted(op, a, b) for op in ARITHMETIC + bits]
    cases += [interpreted(op, a) for op in ("negative", "absolute", "sign", "invert")]
    cases += [interpreted(op, a[b != 0], b[b != 0]) for op in ("floordiv", "floormod")]
    cases += [interpreted("power", a[b >= 0], b[b >= 0]), ("fma", a * b + a, a, b, a)]
    check(cases, [1, 8])


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint32])
def test_integer_constants(dtype):
    x, info = samples(dtype, 200), np.iinfo(dtype)
    divisors = [n for n in (1, 2, 7, -1, -4, info.min, info.max) if n and n >= info.min]
    cases = [with_constant(op, x, n) for op in ("floordiv", "floormod") for n in divisors]
    cases += [with_constant("power", x, n) for n in (0, 5)]
    cases += [with_constant(op, x, n) for op in ("left_shift", "right_shift") for n in (3, 100)]
    check(cases, [1, 4])


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint64])
def test_invalid_integer_operands_leave_other_lanes_alone(dtype):
    a, b = pairs(dtype)
    jobs = [Job(op, dtype, (a, b), lanes) for op in ("floordiv", "floormod", "power") for lanes in (1, 4)]
    for job, found in zip(jobs, run(jobs)):
        assert_same(found[b > 0], interpreted(job.op, a[b > 0], b[b > 0])[1], job.op)


def test_booleans():
    a, b = pairs(np.bool_)
    cases = [
        interpreted(op, a, b) for op in ["equal", "not_equal", "bitwise_and", "bitwise_or", "bitwise_xor"]
    ]
    untidy = np.array([0, 1, 2, 128, 255], np.uint8)
    check([*cases, ("invert", untidy == 0, untidy.view(bool))], [1, 2, 64])


@pytest.mark.parametrize("model", [None, "x86-64"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_floats(dtype, model):
    a, b = pairs(dtype)
    # Which of two zeros is the larger differs between NumPy's builds.
    apart = (a != 0) | (b != 0)
    cases = [interpreted(op, a[apart], b[apart]) for op in ("maximum", "minimum")]
    binary = [op for op in ARITHMETIC if not op.endswith("imum")] + ["divide", "floordiv", "floormod"]
    cases += [interpreted(op, a, b) for op in binary]
    cases += [interpreted(op, a) for op in ["negative", "absolute", "sign", "floor", "ceil", "rint", "sqrt"]]
    whole = np.arange(-9, 9, dtype=dtype)
    cases.append(("fma", whole * whole + whole, whole, whole, whole))
    with processor(model):
        check(cases, [1, 8])


@pytest.mark.parametrize("dtype", FLOATS)
def test_remainders_near_multiples(dtype):
    rng = np.random.default_rng(1)
    b = rng.normal(size=20000).astype(dtype)
    a = (b * np.rint(2 ** rng.uniform(0, 60, b.size))).astype(dtype)
    check([interpreted("floormod", np.nextafter(a, dtype(to)), b) for to in (-np.inf, np.inf)], [4])


def test_extremes_beside_constants():
    x = samples(np.float32)
    x = x[(x != 0) | ~np.signbit(x)]
    cases = [with_constant(op, x, n) for op in ("maximum", "minimum") for n in (0.0, 1.5, np.nan)]
    check(cases + [(op, expected, n, x) for op, expected, x, n in cases], [1, 8])


@pytest.mark.parametrize("dtype", FLOATS)
def test_constant_powers(dtype):
    x = samples(dtype)
    jobs = [
        Job("power", dtype, (x, n), 4)
        for n in (0.0, 1.0, 2.0, 3.0, 4.0, 0.5, -1.0, -2.0, 7.0, 1.5, -0.5, -1.5, 2.5)
    ]
    for job, found in zip(jobs, run(jobs)):
        expected, info = with_constant("power", *job.operands)[1], np.finfo(dtype)
        np.testing.assert_allclose(found, expected, rtol=3 * info.eps, atol=info.smallest_subnormal)
        assert_same(found[expected == 0], expected[expected == 0], job.operands[1])


@pytest.mark.parametrize("old", [np.bool_, *INTEGERS, *FLOATS])
def test_casts(old):
    x, cases = samples(old), []
    for new in [np.bool_, *INTEGERS, *FLOATS]:
        valid = x
        if old in FLOATS and new in INTEGERS:
            # C does not define the rest.
            valid = np.append(x, old(np.iinfo(new).max * 0.75))
            valid = valid[(valid > np.iinfo(new).min - 1.0) & (valid < np.iinfo(new).max + 1.0)]
        cases.append(("cast", ew.CAST.evaluate(valid, dtype=as_dtype(new)), valid))
    check(cases, [1, 16])


def test_casts_out_of_range_do_not_depend_on_lanes():
    x = samples(np.float32)
    for new in INTEGERS:
        one, many = run([Job("cast", new, (x,), lanes) for lanes in (1, 8)])
        assert_same(many, one, new)


@pytest.mark.parametrize("model", [None, "haswell", "x86-64"])
def test_half_precision(model):
    cases = []
    for half in HALVES:
        every = np.arange(1 << 16, dtype=np.uint16).view(half)
        exact = every.astype(np.float32)
        cases.append(("cast", exact, every))
        for wide in FLOATS if half is np.float16 else FLOATS[:1]:
            ties = (exact[:-1] / 2 + exact[1:] / 2).astype(wide)
            near = [np.nextafter(ties, wide(to)) for to in (-np.inf, np.inf)]
            x = np.concatenate([exact, ties, *near, samples(wide), wide([65519.99, 65520, 65536])])
            cases.append(("cast", x.astype(half), x))
    with processor(model):
        check(cases, [1, 2, 16])


def test_bits_and_parts():
    cases = []
    for real, whole in [(np.float32, np.int32), (np.float64, np.uint64)]:
        a, b = pairs(real)
        z = ew.make_complex.evaluate(a, b)
        cases += [("make_complex", z, a, b), ("real", a, z), ("imag", b, z)]
        cases += [("bitcast", a.view(whole), a), ("bitcast", a, a.view(whole))]
        cases += [("select", np.where(a < b, x, x[::-1]), a < b, x, x[::-1].copy()) for x in (a, z, a < 0)]
    half = samples(np.float16)
    cases += [("bitcast", half.view(np.int16), half), ("bitcast", a.view(np.complex64), a)]
    check(cases, [1, 2, 8])


@pytest.mark.parametrize("dtype", FLOATS)
def test_special_functions(dtype):
    points = np.array([-2.5, 0, 0.1, 0.5, 0.9, 1, 3, 20, np.inf, np.nan], dtype)
    jobs = []
    for name, lanes in itertools.product(SPECIAL, [1, 4]):
        assert scalars.supports(name, as_dtype(dtype))
        jobs.append(Job(name, dtype, [points], lanes))
    for job, found in zip(jobs, run(jobs)):
        expected = SPECIAL[job.op].evaluate(*job.operands)
        eps = np.finfo(dtype).eps
        # Next to a zero, SciPy's error and ours are absolute. test_special.py holds the tight bounds.
        atol = 2 * eps if job.op in ("gammaln", "j0", "j1", "y0", "y1") else 0
        np.testing.assert_allclose(found, expected, rtol=8 * eps, atol=atol, err_msg=job.op)


def _takes(primitive, dtype):
    try:
        return bool(primitive.infer(TensorType(dtype, ())))
    except DTypeError:
        return False


def test_what_is_supported():
    for name, primitive in vars(ew).items():
        if isinstance(primitive, ew.Elementwise) and not primitive.expand:
            for dtype in (dtypes.bool_, dtypes.int8, dtypes.uint64, dtypes.bfloat16, dtypes.float64):
                assert not _takes(primitive, dtype) or scalars.supports(name, dtype), name
    assert scalars.supports("multiply", dtypes.complex64)
    assert not scalars.supports("erf", dtypes.complex64)
    assert not scalars.supports("equal", dtypes.string)
