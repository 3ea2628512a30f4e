"""Seeds and generators: which draws repeat and which differ, eagerly and in graphs."""

import concurrent.futures
import os

import numpy as np
import pytest

import tailrace as tf

Generator = tf.random.Generator


def numbers(x):
    return tuple(x.numpy().ravel().tolist())


def draw(**how):
    return numbers(tf.random.uniform([4], **how))


def drawn_by(generator):
    return numbers(generator.uniform([4]))


def test_a_global_seed_repeats_the_sequence():
    def sequence(seed):
        tf.random.set_seed(seed)
        return [draw(), draw(), draw()]

    assert sequence(1) == sequence(1)
    assert len({*sequence(1), *sequence(2), *sequence(-1), *sequence(None), *sequence(None)}) == 15


def test_an_operation_seed_has_a_sequence_of_its_own():
    tf.random.set_seed(1)
    expected = [draw(seed=7), draw(seed=7)]
    assert expected[0] != expected[1]
    tf.random.set_seed(1)
    assert [draw(), draw(seed=7), draw(seed=8), draw(seed=7)][1::2] == expected
    tf.random.set_seed(2)
    assert draw(seed=7) not in expected


def test_an_operation_seed_needs_no_global_seed():
    tf.random.set_seed(None)
    first = draw(seed=7)
    tf.random.set_seed(None)
    assert draw(seed=7) == first


def test_graphs_draw_what_eager_mode_draws_from_the_seed_at_the_call():
    def everything(n):
        total = tf.zeros([n])
        for _ in tf.range(n):
            total += tf.random.uniform([n])
        return [
            total,
            tf.random.normal([n, 7], seed=5),
            tf.random.normal([n], dtype=tf.float64, seed=6),
            tf.random.truncated_normal([n, 20]),
            tf.random.uniform([n], 3, 1000, tf.int32),
            tf.random.shuffle(tf.range(10 * n)),
            tf.random.categorical(tf.zeros([n, 9]), 2),
            tf.random.gamma([n], [0.5, 4.0]),
            tf.random.poisson([n], [2.0, 50.0]),
            tf.nn.dropout(tf.ones([n, 9]), 0.5),
        ]

    compiled = tf.function(everything, jit_compile=True)
    for seed in (1, 2):
        results = []
        for run in (compiled, everything):
            tf.random.set_seed(seed)
            results.append(run(tf.constant(3)) + run(tf.constant(5)))
        for actual, expected in zip(*results, strict=True):
            np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def test_an_unused_draw_still_advances_the_state():
    def second():
        tf.random.uniform([4])
        return tf.random.uniform([4])

    tf.random.set_seed(1)
    expected = numbers(second())
    tf.random.set_seed(1)
    assert numbers(tf.function(second)()) == expected


def test_threads_never_share_a_draw():
    def words():
        return tf.random.uniform([], 0, 2**62, tf.int64)

    compiled = tf.function(words)
    compiled()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        for run in (words, compiled):
            batches = pool.map(lambda run: [int(run()) for _ in range(300)], [run] * 4)
            assert len(set().union(*batches)) == 1200


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")
@pytest.mark.parametrize("seed", [None, 1])
def test_a_forked_child_repeats_its_parent_only_with_a_seed(seed):
    tf.random.set_seed(seed)
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.write(writer, tf.random.uniform([4]).numpy().tobytes())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        theirs = pipe.read()
    os.waitpid(child, 0)
    assert len(theirs) == 16
    assert (theirs == tf.random.uniform([4]).numpy().tobytes()) == (seed is not None)


def test_stateless_draws_depend_only_on_their_seed():
    def stateless(seed):
        return numbers(tf.random.stateless_uniform([4], seed))

    first = stateless([1, 2])
    tf.random.set_seed(9)
    assert stateless([1, 2]) == stateless(tf.constant([1, 2], tf.int64)) == first
    derived = [*tf.random.split([1, 2], 3), tf.random.fold_in([1, 2], 0), tf.random.fold_in([1, 2], 1)]
    assert len({first, stateless([2, 1]), *map(stateless, derived)}) == 7


def test_generators_from_one_seed_agree_and_ignore_the_global_seed():
    one, two = tf.random.Generator.from_seed(1), Generator.from_seed(1)
    first = drawn_by(one)
    tf.random.set_seed(5)
    assert drawn_by(two) == first
    assert drawn_by(one) not in (first, drawn_by(Generator.from_seed(2)))


def test_generators_from_entropy_differ():
    assert drawn_by(Generator.from_non_deterministic_state()) != drawn_by(
        Generator.from_non_deterministic_state()
    )


def test_each_distribution_of_a_generator():
    g = Generator.from_seed(1)
    assert tf.random.Generator.normal(g, [2000], 5, 2).numpy().std() == pytest.approx(2, abs=0.1)
    assert set(numbers(tf.random.Generator.uniform(g, [50], 1, 4, tf.int64))) == {1, 2, 3}
    assert max(numbers(g.truncated_normal([2000]))) == pytest.approx(2, abs=0.05)
    assert max(numbers(g.uniform_full_int([50]))) > 2**63
    assert min(numbers(g.uniform([50], None, None, tf.int32))) < -(2**30)
    assert g.binomial([2000], 10.0, 0.3).numpy().mean() == pytest.approx(3, abs=0.1)


def test_the_state_is_a_variable_made_from_the_seed():
    g = Generator.from_seed(2**64 + 5)
    assert isinstance(g.state, tf.Variable)
    assert (numbers(g.state), g.state.dtype, g.state.trainable) == ((5, 1, 0), tf.int64, False)
    assert numbers(Generator.from_seed([1, 2]).state) == (0, 1, 2)
    assert numbers(Generator.from_seed(-1, alg="threefry").state) == (-1, -1)
    assert Generator.from_seed(1, tf.random.Algorithm.THREEFRY).algorithm == 2
    keyed = Generator.from_key_counter(5, [1, 2], "philox")
    assert (numbers(keyed.state), int(keyed.key)) == ((1, 2, 5), 5)


def test_saving_and_restoring_the_state_replays_the_draws():
    g = Generator.from_seed(1)
    first = drawn_by(g)
    saved, copy = g.state.numpy(), Generator(copy_from=g)
    second = drawn_by(g)
    assert drawn_by(copy) == drawn_by(Generator.from_state(saved, g.algorithm)) == second
    g.reset(saved)
    assert drawn_by(g) == second
    g.reset_from_seed(1)
    assert drawn_by(g) == first
    g.reset_from_key_counter(0, [1, 0])
    assert numbers(g.skip(1)) == (1, 0, 0)
    assert drawn_by(g) == second


def test_splitting_gives_independent_streams_and_advances_the_parent():
    parent = Generator.from_seed(1)
    children = tf.random.Generator.split(parent, 3)
    assert numbers(parent.state) != (1, 0, 0)
    family = [parent, *children, *children[0].split(2)]
    assert len({drawn_by(g) for g in family for _ in range(2)}) == 12
    assert drawn_by(Generator.from_seed(1).split(3)[2]) == drawn_by(Generator.from_seed(1).split(3)[2])


def test_a_generator_makes_seeds_for_stateless_draws():
    seeds = Generator.from_seed(1).make_seeds(3)
    assert (seeds.shape, seeds.dtype) == ((2, 3), tf.int64)
    assert len({numbers(tf.random.stateless_normal([4], seeds[:, i])) for i in range(3)}) == 3


def test_a_function_advances_a_generator_made_outside_it():
    g, twin = Generator.from_seed(1), Generator.from_seed(1)
    sample = tf.function(lambda: g.uniform([4]))
    expected = [drawn_by(twin) for _ in range(3)]
    assert [numbers(sample()), drawn_by(g), numbers(sample())] == expected
    g.reset_from_seed(1)
    assert numbers(sample()) == expected[0]


def test_a_function_may_make_a_generator_on_its_first_call_only():
    made, twin = [], Generator.from_seed(1)

    @tf.function
    def once():
        if not made:
            made.append(Generator.from_seed(1))
        return made[0].uniform([4])

    assert [numbers(once()), numbers(once())] == [drawn_by(twin), drawn_by(twin)]
    with pytest.raises(ValueError, match="first call"):
        tf.function(lambda: Generator.from_seed(1).uniform([4]))()


def test_each_generator_passed_as_an_argument_is_the_one_used():
    sample = tf.function(lambda g: g.uniform([4]))
    for seed in (1, 2):
        g, twin = Generator.from_seed(seed), Generator.from_seed(seed)
        assert [numbers(sample(g)), numbers(sample(g))] == [drawn_by(twin), drawn_by(twin)]


def test_the_global_generator_can_be_reset_or_replaced():
    original = tf.random.get_global_generator()
    assert tf.random.get_global_generator() is original
    sample = tf.function(lambda: tf.random.get_global_generator().uniform([4]))
    original.reset_from_seed(1)
    twin = Generator.from_seed(1)
    assert numbers(sample()) == drawn_by(twin)
    tf.random.set_global_generator(Generator.from_seed(2))
    try:
        assert drawn_by(tf.random.get_global_generator()) == drawn_by(Generator.from_seed(2))
        # The traced function holds the old one.
        assert numbers(sample()) == drawn_by(twin)
    finally:
        tf.random.set_global_generator(original)


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "either `copy_from`", Generator),
        (ValueError, "incompatible", lambda: Generator.from_state([1, 2], "philox")),
        (ValueError, "incompatible", lambda: Generator.from_seed(1).reset([1])),
        (ValueError, "philox", lambda: Generator.from_seed(1, "dice")),
        (TypeError, "must be integers", lambda: Generator.from_seed(0.5)),
        (ValueError, "maxval", lambda: Generator.from_seed(1).uniform([2], dtype=tf.int32)),
    ],
)
def test_bad_generators(error, message, call):
    with pytest.raises(error, match=message):
        call()
