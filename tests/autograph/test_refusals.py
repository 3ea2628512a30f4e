"""What no graph can stand for raises at the user's line, with the reason and a way out."""

import contextlib
import itertools

import numpy as np
import pytest
from support.parity import MATRIX, VECTOR

import tailrace as tf

c = tf.constant


def refused(reason, line, *args, signature=None, kind=tf.errors.OperatorNotAllowedInGraphError):
    def decorate(program):
        def test():
            with pytest.raises(kind, match=reason) as caught:
                tf.function(program, input_signature=signature)(*map(c, args or [3]))
            assert line in str(caught.value)

        return test

    return decorate


def factorial(n):
    if n <= 1:
        return 1
    return n * factorial(n - 1)


@refused("calls itself under a tensor condition.*`while`", "if n <= 1:")
def test_recursion(n):
    return factorial(n)


@refused("cannot catch errors", "raise ValueError")
def test_catching_a_raise(x):
    try:
        if x > 0:
            raise ValueError
    except Exception:
        return 0
    return x


@refused("cannot catch errors", "tf.gather")
def test_catching_an_operation(x):
    try:
        return tf.gather([1, 2], x)
    except tf.errors.InvalidArgumentError:
        return 0


@refused("cannot catch errors", "assert x < 0")
def test_suppressing(x):
    with contextlib.suppress(AssertionError):
        assert x < 0


@refused("generator or iterator", "next(numbers)")
def test_a_generator_under_a_loop(n):
    numbers = (k for k in itertools.count())
    for _ in tf.range(n):
        n += next(numbers)
    return n


@refused("generator or iterator", "sum(numbers)")
def test_an_iterator_under_a_branch(n):
    numbers = iter([1, 2])
    return sum(numbers) if n > 0 else 0


@refused("`yield`", "while n > 0:")
def test_yield_under_a_loop(n):
    def countdown(n):
        while n > 0:
            yield n
            n -= 1

    return list(countdown(n))


@refused("position is not known", "next(numbers)")
def test_an_iterator_after_a_tensor_break(n):
    numbers = iter([1, 5, 9])
    for k in numbers:
        if k > n:
            break
    return next(numbers)


@refused("longer tuple.*Collect values in a list", "for i in")
def test_a_growing_tuple(n):
    items = ()
    for i in tf.range(n):
        items += (i,)
    return items


@refused("cannot keep track", "seen.add")
def test_a_set(n):
    seen = set()
    if n > 0:
        seen.add(1)
    return len(seen)


@refused("cannot keep track", "counts[0]")
def test_a_numpy_array(n):
    counts = np.zeros(2)
    for _ in tf.range(n):
        counts[0] += 1
    return counts


@refused("Whether this dict has the key 'b'", "len(d)")
def test_the_size_of_a_dict(n):
    d = {"a": 1}
    if n > 0:
        d["b"] = 2
    return len(d)


@refused("same object", "return rows")
def test_changing_what_a_run_time_list_has_copied(n):
    rows, row = [], [0]
    for _ in tf.range(n):
        rows.append(row)
    row[0] = 1
    return rows


@refused("same object", "return start")
def test_changing_what_a_loop_may_have_rebound(n):
    start = state = [c(0)]
    for _ in tf.range(n):
        state = [state[0] + 1]
    state[0] += 1
    return start


@refused("`ones` cannot take", "np.ones(k)")
def test_numpy_needs_the_number(n):
    k = 1 if n > 0 else 2
    return np.ones(k)


@refused("existed before", "return")
def test_a_broad_handler_does_not_hide_a_refusal(n):
    def write():
        return HOLDER.update(a=1)

    try:
        if n > 0:
            write()
    except Exception:
        pass


HOLDER = {}


@refused("AutoGraph is off here", "return 1 if x else 2")
def test_do_not_convert(n):
    @tf.autograph.experimental.do_not_convert
    def plain(x):
        return sign(x)

    return plain(n)


def sign(x):
    return 1 if x else 2


@refused("before a loop.*tf.zeros", "total * 2", np.zeros([0, 2], "f"), signature=[MATRIX], kind=ValueError)
def test_a_start_of_another_rank_after_no_iterations(rows):
    total = 0.0
    for row in rows:
        total += row
    return total * 2


@refused("is None here", "tf.abs(last)", np.zeros([0], "f"), signature=[VECTOR], kind=TypeError)
def test_none_after_no_iterations(xs):
    last = None
    for x in xs:
        last = x
    return tf.abs(last)


@refused("beyond 64 bits", "k *= 1000", 9, kind=OverflowError)
def test_a_python_integer_overflows(n):
    k = 1
    for _ in tf.range(n):
        k *= 1000
    return k % 7


@refused("dtypes", "x + tf.ones", -1, kind=TypeError)
def test_bad_operands_in_a_branch_keep_tensorflows_class(x):
    return x + tf.ones([]) if x < 0 else x


@refused("has no `numpy", "x.numpy()", kind=AttributeError)
def test_what_only_tracing_forbids_fails_at_once(x):
    return x.numpy() if x < 0 else x


def test_a_tensor_assert_has_both_classes():
    @tf.function
    def positive(x):
        assert x > 0, f"got {x}"

    with pytest.raises(tf.errors.InvalidArgumentError, match=r"(?s)got -2.*assert x > 0") as caught:
        positive(c(-2))
    assert isinstance(caught.value, AssertionError)


@refused("same object as another name", "for _ in")
def test_a_loop_makes_an_alias_and_changes_it(n):
    mine, shared = [0], [0]
    for _ in tf.range(n):
        mine[0] += 1
        mine = shared
    return mine


@refused("same object", "return rows")
def test_changing_an_item_that_a_list_has_many_times(n):
    rows = [[0, 0]] * int(n)
    rows[0][1] = 5
    return rows


@refused("which items this generator", "zip(")
def test_zipping_a_filtered_generator(n):
    return list(zip((k for k in (1, 5) if k > n), "ab"))


@refused("calls itself", "if n <= 1:")
def test_recursion_inside_a_loop(n):
    return sum(factorial(i) for i in tf.range(n))


@refused("can only be printed", "")
def test_text_made_from_a_number(n):
    return f"version {1 if n > 0 else 2}"


@refused("beyond 64 bits", "a, b = b, a + b", 100, kind=OverflowError)
def test_a_python_sum_overflows(n):
    a, b = 1, 1
    for _ in range(n):
        a, b = b, a + b
    return b % 7


@refused("cannot give them again", "return first", [1.0, 2.0], signature=[VECTOR])
def test_a_second_pass_over_an_iterator(x):
    pairs = zip(x, x)
    first = max(i for i, _ in enumerate(pairs))
    return first, list(pairs)


@refused("made outside it", "for v in sizes", [1.0, 2.0], signature=[VECTOR])
def test_a_pass_over_an_iterator_in_each_iteration(x):
    sizes, total = map(abs, x), 0.0
    for _ in x:
        for v in sizes:
            total += v
    return total


@refused("can only be printed", "startswith")
def test_a_method_of_text_made_from_a_number(n):
    return str(int(n)).startswith("3")


@refused("can only be printed", '"3" in')
def test_searching_text_made_from_a_number(n):
    return "3" in str(int(n))


@refused("no value while the function is traced", "bit_length")
def test_a_method_of_a_number(n):
    return int(n).bit_length()


@refused("gives `z` a value of a new kind", "for _ in range(n)")
def test_options_that_multiply(n):
    z = 0j
    for _ in range(n):
        z = z * z + (0.1 + 0.2j)
    return abs(z)


def test_a_division_that_cannot_fail_may_be_in_a_try():
    @tf.function
    def quarter(n, divisor):
        try:
            return n // divisor
        except Exception:
            return None

    assert quarter(tf.constant(9), 4) == 2
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError, match="cannot catch errors"):
        quarter(tf.constant(9), tf.constant(4))
