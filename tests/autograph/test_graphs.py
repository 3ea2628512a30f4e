"""Converted code makes lean graphs, and traces each body as seldom as it can."""

import collections
import types

import pytest
from support.parity import INT, VECTOR

import tailrace as tf
from tailrace._src.core.primitive import Effect
from tailrace._src.passes.decompose import BackEnd
from tailrace._src.passes.optimize import NATIVE, optimize

c = tf.constant
FLOAT = tf.TensorSpec([], tf.float32)


def nodes(function, *specs):
    concrete = tf.function(function).get_concrete_function(*specs)
    closure = concrete._trace.program.closure
    types = [x._type for x in closure.graph.parameters[: len(specs)]]
    # Native code may split a loop into a map and a fold, which hides the loops that were traced.
    return list(optimize(closure, types, BackEnd(keeps=NATIVE.keeps)).graph.walk())


def summary(function, *specs):
    """Return the dtypes that each loop carries besides its condition, and the number of each operation."""
    found = nodes(function, *specs)
    loops = [sorted(y.dtype.name for y in x.outputs[1:]) for x in found if x.primitive.name == "while"]
    return loops, collections.Counter(x.primitive.name for x in found)


def test_a_counted_loop(capsys):
    def total(x, n):
        value = 0.0
        for i in tf.range(n):
            print("traced")
            step = x * tf.cast(i, tf.float32)
            value += step
        return value

    loops, counts = summary(total, FLOAT, INT)
    assert loops == [["float32", "int32"]]
    assert not counts.keys() & {"cond", "iota", "check", "select", "require"}
    assert counts["cast"] == 1 and capsys.readouterr().out == "traced\n"


def test_a_while_loop_with_a_compound_test(capsys):
    def escape(x):
        steps = 0
        while x < 4.0 and steps < 100:
            print("traced")
            x, steps = x * x + 0.3, steps + 1
        return steps

    loops, counts = summary(escape, FLOAT)
    assert loops == [["float32", "int64"]]
    assert not counts.keys() & {"cond", "select"} and capsys.readouterr().out == "traced\n"
    # The only check is that the result fits in int32.
    assert [node.effect for node in nodes(escape, FLOAT) if node.graphs] == [Effect.NONE]


def test_break_and_continue_carry_no_flags():
    def search(xs):
        total = 0.0
        for x in xs:
            if x < 0:
                continue
            if x > 9:
                break
            total += x
        return total

    loops, counts = summary(search, VECTOR)
    assert loops == [["float32", "int64"]] and counts["cond"] <= 2


def test_early_returns_are_one_branch_each():
    def clamp(x):
        if x < 0:
            return 0.0
        if x > 1:
            return 1.0
        return x * x

    assert summary(clamp, FLOAT)[1]["cond"] == 2


def test_nested_loops_are_traced_once(capsys):
    def count(n):
        total = 0
        for i in tf.range(n):
            for j in tf.range(i):
                for k in tf.range(j):
                    if k > 1:
                        print("traced")
                        total += k
        return total

    assert summary(count, INT)[0] == [["int32", "int32"]] * 3
    assert capsys.readouterr().out == "traced\n"


def test_writes_in_nested_loops_cost_one_more_trace_for_each(capsys):
    def nest(depth, box, n):
        for i in tf.range(n):
            if depth > 1:
                nest(depth - 1, box, n)
            else:
                print("traced")
                box.total += i
                box.items.append(i)

    def run(n):
        box = types.SimpleNamespace(total=0, items=[])
        nest(6, box, n)
        return box.total, len(box.items)

    assert [int(x) for x in tf.function(run)(c(2))] == [32, 64]
    assert capsys.readouterr().out.count("traced") <= 7


def test_a_tensor_array_loop_is_traced_once(capsys):
    @tf.function
    def squares(n):
        found = tf.TensorArray(tf.int32, size=n)
        for i in tf.range(n):
            print("traced")
            found = found.write(i, i * i)
        return found.stack()

    assert squares(c(3)).numpy().tolist() == [0, 1, 4] and capsys.readouterr().out == "traced\n"


def test_a_constant_tensor_does_not_unroll_a_loop():
    def run():
        i = c(0)
        while True:
            i += 1
            if i >= 1000:
                return i

    assert len(nodes(run)) < 20


def test_a_number_takes_the_dtype_of_a_body_that_never_runs():
    @tf.function
    def total(n):
        value = 0
        for _ in tf.range(n):
            value += c(1.5, tf.float64)
        return value

    assert total(c(0)).dtype == tf.float64 and float(total(c(0))) == 0


@pytest.mark.parametrize(("n", "want"), [(2, 2), (9, 3)])
def test_maximum_iterations(n, want):
    @tf.function
    def count(n):
        a, b = c(0), c(0)
        for _ in tf.range(n):
            tf.autograph.experimental.set_loop_options(maximum_iterations=3)
            a += 1
        while b < n:
            tf.autograph.experimental.set_loop_options(shape_invariants=[(b, [])], maximum_iterations=3)
            b += 1
        return a, b

    assert [int(x) for x in count(c(n))] == [want, want]


def halve(n):
    while n > 1:
        if n % 2 == 1:
            break
        n //= 2
    return n


def test_to_code_is_python_that_names_the_constructs():
    code = tf.autograph.to_code(tf.function(halve))
    compile(code, "converted", "exec")
    assert code.startswith("def halve(n):") and "ag__.while_(" in code and "ag__.if_(" in code


def test_to_graph_converts_inside_a_function_that_does_not():
    converted = tf.autograph.to_graph(halve)
    assert converted(12) == 3
    assert int(tf.function(lambda n: converted(n), autograph=False)(c(12))) == 3
