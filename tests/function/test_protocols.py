"""How tensors and converted code meet Python's protocols and other people's classes."""

import fractions
import hashlib
import operator
from unittest import mock

import numpy as np
import pytest

import tailrace as tf

ONE = tf.constant(1.0)
BINARY = "add sub mul truediv floordiv mod pow matmul and or xor".split()
MIRRORS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


@pytest.mark.parametrize("name", [*BINARY, *MIRRORS])
def test_a_foreign_operand_has_its_turn(name):
    mirrored = f"__{MIRRORS.get(name, 'r' + name)}__"
    foreign = type("Foreign", (), {mirrored: lambda self, x: "mine"})()
    for x in ONE, tf.Variable(1.0):
        assert getattr(operator, f"__{name}__")(x, foreign) == "mine"
        assert getattr(x, f"__{name}__")(object()) is getattr(x, mirrored)(object()) is NotImplemented


def test_other_failures_of_operators_stay_errors():
    assert (mock.ANY == ONE) is (ONE == mock.ANY) is (ONE != object()) is True  # noqa: SIM300
    with pytest.raises(TypeError, match="unsupported operand"):
        ONE + fractions.Fraction(1, 2)
    with pytest.raises(ValueError, match="rectangular"):
        ONE + [[1], [2, 3]]


def test_a_reflected_operator_is_converted():
    class Clamp:
        def __ror__(self, x):
            return x if x > 0 else 0.0

    clamp = tf.function(lambda x: x | Clamp())
    assert [float(clamp(x)) for x in (ONE, -ONE)] == [1, 0]


def test_the_buffer_of_a_tensor():
    x = tf.transpose(tf.constant([[1, 2], [3, 4]]))
    assert np.frombuffer(x, np.int32).tolist() == [1, 3, 2, 4] and memoryview(x).tolist() == [[1, 3], [2, 4]]
    assert hashlib.sha256(x).digest() == hashlib.sha256(x.numpy().tobytes()).digest()
    assert memoryview(x).readonly and not np.asarray(x).flags.writeable and np.array(x).flags.writeable
    for other in tf.constant(["a"]), tf.ones([1], tf.bfloat16):
        assert np.asarray(other).tolist() == other.numpy().tolist()
        with pytest.raises(BufferError):
            memoryview(other)
    for key in 0, slice(0, 1), slice(None), slice(2**40, 0):
        with pytest.raises(TypeError):
            del x[key]


def test_an_array_of_a_variables_value_keeps_it():
    v = tf.Variable([1.0, 2.0])
    before = np.asarray(v.read_value()), np.frombuffer(v.read_value(), np.float32)
    v.assign_add([1.0, 1.0])
    tf.function(lambda: v.assign_add([1.0, 1.0]))()
    assert [x.tolist() for x in before] == [[1, 2]] * 2


@pytest.mark.parametrize("autograph", [True, False])
@pytest.mark.parametrize("test", [np.array_equal, np.array_equiv])
def test_numpy_cannot_swallow_a_refusal(test, autograph):
    with pytest.raises(NotImplementedError, match="reduce_all"):
        tf.function(lambda x: test([x], [x]), autograph=autograph)(ONE)


def test_the_users_own_names():
    seen, offset = [], 1.0

    def run(b, a):
        seen.append(list(locals()))
        for i in range(2):
            if i:
                break
            total = sum(x * offset for x in (a, b))
        if total > 0:
            total += 1
        del i

        def inner(c):
            return vars(), dir()

        seen.append((set(locals()), dir(), list(inner(1)[0]), inner(1)[1], [k for k in vars() if k == "a"]))
        seen.append(globals()["__name__"])
        return eval("total + a")

    eager = float(run(ONE, ONE)), list(seen)
    seen.clear()
    assert (float(tf.function(run)(ONE, ONE)), seen) == eager


def test_locals_has_what_a_branch_bound():
    @tf.function
    def run(x):
        if x > 0:
            y = x + 1
        return locals().get("y", x)

    assert [float(run(x)) for x in (ONE, -ONE)] == [2, -1]
