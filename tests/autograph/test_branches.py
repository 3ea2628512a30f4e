"""Branches on tensors, and the expressions that choose."""

import collections
import contextlib
import dataclasses
import enum
import functools
import math

import numpy as np
from support.parity import VECTOR, agrees

import tailrace as tf

c = tf.constant
SIGNS = (-3, 0, 4)
Point = collections.namedtuple("Point", "x y")


@agrees(-5, 0, 3, 20)
def test_elif_chain(x):
    if x < 0:
        y = -x
    elif x == 0:
        y = 100
    elif x < 10:
        y = x * x
    else:
        y = x
    return y


@agrees(*SIGNS)
def test_falling_off_the_end_returns_none(x):
    if x > 0:
        return x


@agrees(*SIGNS)
def test_results_of_other_structures(x):
    if x > 0:
        return x, x + 1
    if x == 0:
        return {"zero": x}
    return [1.5, None]


@agrees(*SIGNS)
def test_results_of_other_ranks_and_dtypes(x):
    return (tf.fill([2], x) if x > 0 else x), (x if x < 0 else tf.cast(x, tf.float32))


@agrees(*SIGNS)
def test_python_numbers_stay_weak(x):
    rate = 0.1 if x > 0 else 2
    rate = rate * 3 + 1
    return c(1.0, tf.float64) * rate, c(1.0, tf.float16) * rate, rate, rate // 2, -rate, round(rate)


@agrees(*SIGNS)
def test_python_integers_divide_as_pythons(x):
    n = 7 if x > 0 else -7 if x < 0 else 0
    return 10 / n, 10 // n, 10 % n, n**2, 2 ** abs(n), divmod(n, 4), n << 2, n >> 1, ~n, n & 3


@agrees(*SIGNS)
def test_strings_choose_code(x):
    mode = "up" if x > 0 else "down"
    if x == 0:
        mode = "still"
    if mode == "up":
        x += 1
    elif mode.startswith("d"):
        x -= 1
    return x, mode, len(mode), {"up": 1, "down": 2, "still": 3}[mode], mode in ("up", "still"), mode + "!"


@agrees(-1.0, 2.0)
def test_functions_are_chosen(x):
    activation = tf.nn.relu if x > 0 else (lambda v: v * 0.1 if v < -0.5 else v)
    return activation(x)


class Phase(enum.Enum):
    WARM = 1
    COLD = 2


@agrees(*SIGNS)
def test_enums(x):
    phase = Phase.WARM if x > 0 else Phase.COLD
    return phase.value, phase is Phase.WARM, phase == Phase.COLD


@agrees(*SIGNS)
def test_none_or_a_tensor(x):
    y = x * 2 if x > 0 else None
    z = y or 7
    if y is not None and y > 3:
        z += y
    return z, y is None, isinstance(y, tf.Tensor), y


@agrees(*SIGNS)
def test_none_used_as_a_tensor_fails_when_met(x):
    y = x if x > 0 else None
    return y + 1


@agrees((0, 0), (0, 2), (3, 0), (3, 2))
def test_boolean_operators(a, b):
    return a and b, a or b, not a, (a and b) or -1, not (a > 1 and b > 1), bool(a) + bool(b), (a > 0) is True


@agrees((0, [1, 2]), (1, [1, 2]), (2, [1, 2]))
def test_the_right_operand_is_guarded(i, xs):
    return i < 2 and xs[i] > 1, i >= 2 or xs[i] == 1


@agrees(1, 2, 5, 9)
def test_chains_evaluate_each_operand_once(x):
    calls = []

    def middle():
        calls.append(1)
        return x

    return 1 < middle() <= 5 != x, len(calls)


@agrees(*SIGNS)
def test_walrus_in_a_skipped_operand(x):
    y = -1
    if x >= 0 and (y := x * 2) > 3:
        x += 100
    return x, y


@agrees(0, 1, 2, 3, 7)
def test_match_on_a_tensor(x):
    match x:
        case 0:
            return c(10)
        case 1 | 2:
            y = x + 20
        case n if n > 5:
            y = n * 2
        case _:
            y = -x
    return y


@agrees((0, 0), (0, 3), (2, 2), (1, 5))
def test_match_on_a_structure(a, b):
    match Point(a, b):
        case Point(0, 0):
            return 0
        case Point(x=0, y=y):
            return y
        case (x, y) if x == y:
            return x * 10
    return -1


@agrees(*SIGNS)
def test_membership(x):
    n = 2 if x > 0 else 5
    return x in (0, 4), x not in [1, -3], 4 in tf.stack([x, x + 1]), n in range(3), n in {5, 6}


@agrees((1, 2), (2, 1), (1, 1))
def test_tuples_compare_in_order(a, b):
    return (a, 1) < (b, 2), (a, b) == (b, a), [a, b] != [1, 2]


@dataclasses.dataclass
class Estimate:
    value: object
    kind: str


@agrees(*SIGNS)
def test_structures_merge(x):
    if x > 0:
        p, e, d = Point(x, 1), Estimate(x + 1, "high"), {"a": [x, 2], "b": None}
    else:
        p, e, d = Point(-x, x), Estimate(0, "low"), {"a": [3, x], "b": None}
    return p.x + p.y, e.value, e.kind, d


@agrees(0, 1, 2, -1, 3)
def test_a_tensor_indexes_python_sequences(i):
    steps = [lambda v: v + 1, lambda v: v * 2, tf.negative]
    return steps[i](c(5)), (0.5, 1, 2)[i], [c([1, 2]), c([3]), c([4, 5, 6])][i], "abc"[i], np.arange(3)[i]


@agrees(*SIGNS)
def test_unbound_and_deleted_names(x):
    y = x
    if x > 0:
        del y
    if x != 0:
        return y
    return x


@agrees(*SIGNS)
def test_a_name_that_no_module_has(x):
    if x > 0:
        return misspelt  # noqa: F821
    return x


@agrees(*SIGNS)
def test_bad_python_subscripts_fail_when_reached(x):
    if x > 0:
        return [1, 2][5]
    if x < 0:
        return {}["key"]
    return 1


@agrees(*SIGNS)
def test_every_branch_raises(x):
    if x > 0:
        raise KeyError("positive")
    elif x < 0:
        raise ValueError("negative")
    else:
        raise ZeroDivisionError


@agrees(*SIGNS)
def test_assert(x):
    assert x >= 0, "negative"
    assert x != 4
    return x


class Base:
    def step(self, x):
        return x + 1 if x > 0 else x


class Child(Base):
    __scale = 3

    def step(self, x):
        if x != 0:
            return super().step(x) * self.__scale
        return x

    @property
    def sign(self):
        return 1 if self.x > 0 else -1

    @staticmethod
    def fold(x):
        return -x if x < 0 else x

    @classmethod
    def of(cls, x):
        made = cls()
        made.x = x if x else 1
        return made

    def __call__(self, x):
        return max(x, 0)

    def __add__(self, other):
        return self.x if self.x > other else other

    def __getitem__(self, i):
        return self.x if i > 0 else 0


@agrees(*SIGNS)
def test_methods_of_every_kind(x):
    o = Child.of(x)
    return Child().step(x), o.sign, Child.fold(x), o(x), o + 2, o[x], functools.partial(o.step)(x)


@agrees(*SIGNS)
def test_a_class_defined_inside(x):
    class Clipped:
        def __init__(self, value):
            self.value = value if value > 0 else x * 0

    return Clipped(x).value


@agrees(*SIGNS)
def test_keyword_and_default_arguments(x):
    def shift(v, /, by=x, *more, scale=2, **named):
        if v > 0:
            named["extra"] += 1
            return (v + by) * scale + sum(more) + named["extra"]
        return named["extra"]

    return shift(x, extra=1), shift(x, 1, 2, 3, scale=5, extra=x)


@agrees(-2.0, 3.0)
def test_callees_of_custom_gradient(x):
    def clip(v):
        return v if v > 0 else 0.0 * v

    @tf.custom_gradient
    def gate(v):
        def gradient(g):
            if v > 0:
                return g * 5
            return clip(g)

        return clip(v), gradient

    with tf.GradientTape() as tape:
        tape.watch(x)
        y = gate(x)
    return y, tape.gradient(y, x)


@agrees(-2.0, 3.0)
def test_callbacks_of_the_library(x):
    def fold(v):
        return v if v > 0 else -v

    xs = tf.stack([x, -x])
    return tf.map_fn(fold, xs), tf.cond(x > 0, lambda: fold(x), lambda: x), tf.nest.map_structure(fold, [x])


@contextlib.contextmanager
def doubling(box, x):
    if x > 0:
        box["scale"] = 2
    yield box
    if x > 3:
        box["scale"] += 10


@agrees(*SIGNS)
def test_with(x):
    with doubling({"scale": 1}, x) as box, tf.name_scope("inner"):
        if x < 0:
            return x
        y = x * box["scale"]
    return y + box["scale"]


@agrees(*SIGNS)
def test_python_errors_are_caught_while_tracing(x):
    try:
        y = {}["missing"]
    except KeyError:
        y = x if x > 0 else -x
    else:
        y = 0
    finally:
        if x == 0:
            y = 50
    return y


@agrees(2.5, -1.5, 0.0)
def test_conversions_to_python_numbers(x):
    return int(x), float(x) * 2, math.floor(x), abs(x), math.exp(x), math.sqrt(x), math.isnan(x)


@agrees([3.0, 1.0, 2.0], [1.0, 1.0, 0.0])
def test_min_max_and_sorted(x):
    a, b, d = x
    pairs = [(a, 0), (b, 1), (d, 2)]
    return min(a, b), max(x), max(pairs, key=lambda p: p[0])[1], min(pairs), sorted([a, b, d], reverse=True)


@agrees([1.0], [1.0, 2.0], [1.0, 2.0, 3.0], signature=[VECTOR])
def test_unpacking_checks_the_length(x):
    a, b = x
    return a - b


@agrees([1.0], [1.0, 2.0], signature=[VECTOR])
def test_len(x):
    return x[len(x) - 1] / len(x) if len(x) > 1 else x[0]


@agrees(1.0, [1.0, 2.0], signature=[tf.TensorSpec(None)])
def test_unknown_rank(x):
    if tf.reduce_sum(x) > 2:
        x = x * 2
    return x


@agrees([1.0, 2.0], [[1.0, 2.0]])
def test_a_test_on_the_rank(x):
    if tf.rank(x) == 1:
        x = x[None]
    return tf.matmul(x, x, transpose_b=True)


@agrees([1, 2])
def test_a_vector_has_no_truth(x):
    return 1 if x > 0 else 2


@agrees(*SIGNS)
def test_generators_without_tensor_control_around_yield(x):
    def scaled():
        for k in (1, 2):
            y = x * k
            if y > 5:
                y = 5
            yield y

    return list(scaled()), sum(scaled())


@agrees(0, 1, 5)
def test_recursion_with_a_python_bound(x):
    def descend(v, depth):
        if depth == 0 or v == 0:
            return 0
        return 1 + descend(v - 1, depth - 1)

    return descend(x, 3)


@agrees(*SIGNS)
def test_numpy_values_merge(x):
    table = np.array([1.0, 2.0]) if x > 0 else np.array([3.0, 4.0])
    scale = np.sqrt(2.0) if x < 0 else 1.0
    return c([1.0, 1.0]) * table * scale, table


@agrees(*SIGNS)
def test_a_nested_tf_function_returns_none_or_a_tensor(x):
    y = tf.function(test_falling_off_the_end_returns_none.program)(x)
    return -1 if y is None else y


@agrees(*SIGNS)
def test_a_python_bool_in_operations(x):
    flag = False
    if x > 0:
        flag = True
    return (
        tf.cast(flag, tf.float32),
        flag + 1,
        tf.cond(flag, lambda: c(1), lambda: c(2)),
        tf.where(flag, 1, 2),
        tf.logical_and(flag, x < 9),
        flag & (x > 1),
        int(flag),
    )


@agrees(*SIGNS)
def test_an_argument_that_may_be_none(x):
    a = None if x > 0 else 1
    return tf.reduce_sum(c([[1, 2], [3, 4]]), axis=a)


@agrees(0, 1, 4)
def test_a_handler_that_raises_again(n):
    try:
        if n > 1:
            raise KeyError(1)
    except KeyError:
        raise
    return n


@agrees(0, 1, 4)
def test_a_handler_for_another_class(n):
    try:
        if n > 1:
            raise KeyError(1)
    except ValueError:
        return -1
    return n


@agrees(0, 1, 4)
def test_converted_code_also_runs_eagerly(n):
    def host(v):
        out = []
        for k in range(int(v)):
            if v > 1 and k:
                out.append(k)
        return sum(out)

    return tf.py_function(host, [n], tf.int32)


@functools.singledispatch
def dispatched(x):
    return x if x > 1 else -x


@dataclasses.dataclass
class Indirect(tf.Module):
    x: object

    def __post_init__(self):
        tf.Module.__init__(self)
        if self.x > 0:
            self.x = self.x * 2

    def __getattr__(self, name):
        if name == "sign":
            return 1 if self.x > 0 else -1
        raise AttributeError(name)

    @functools.cached_property
    def size(self):
        return self.x if self.x > 0 else -self.x

    @tf.Module.with_name_scope
    def scoped(self):
        return self.x or 7


@agrees(*SIGNS)
def test_functions_that_python_or_a_library_calls(x):
    o = Indirect(x)
    return dispatched(x), o.x, o.sign, (o.size if x != 0 else 1), o.size, o.scoped()


@agrees(0, 1, 2)
def test_types_are_pythons(n):
    value = None if n == 0 else int(n) if n == 1 else abs
    made = type("Made", (), {})
    kinds = type(value) is int, type(value).__name__, type(list(range(n))) is list
    return kinds, callable(value), hasattr(int(n), "shape"), made.__module__


@agrees(0, 1)
def test_containers_keep_their_settings(n):
    counts = collections.defaultdict(int) if n > 0 else collections.defaultdict(lambda: 5)
    return counts["missing"]


@agrees(-2.5, 3.5, math.nan, math.inf)
def test_only_a_finite_float_is_an_integer(x):
    return int(x), math.floor(float(x)), math.trunc(float(x)), round(float(x))


@agrees(8.0, 1000.0, 0.25, 0.0)
def test_logarithms_of_powers_are_whole(x):
    x = float(x)
    return int(math.log2(x)), int(math.log10(x)), math.log1p(x), math.atan2(x, -1), math.acos(1 / (1 + x))
