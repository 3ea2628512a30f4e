"""Candidate samplers, sampled losses and CTC, where the op table cannot see."""

import itertools

import numpy as np
import pytest

import tailrace as tf

ZIPF = np.diff(np.log(np.arange(1, 8))) / np.log(7)


@pytest.mark.parametrize(
    ("sampler", "chances"),
    [
        (tf.random.uniform_candidate_sampler, np.full(6, 1 / 6)),
        (tf.random.log_uniform_candidate_sampler, ZIPF),
    ],
)
def test_candidates_come_as_often_as_expected(sampler, chances):
    tf.random.set_seed(0)
    sampled, true_count, sampled_count = sampler([[0, 5]], 2, 20000, False, 6)
    np.testing.assert_allclose(np.bincount(sampled) / 20000, chances, atol=0.01)
    np.testing.assert_allclose(true_count, 20000 * chances[None, [0, 5]], rtol=1e-5)
    np.testing.assert_allclose(sampled_count, 20000 * chances[sampled], rtol=1e-5)


def test_unique_candidates_are_distinct_and_the_same_in_a_graph():
    def sample():
        return tf.random.log_uniform_candidate_sampler([[3]], 1, 20, True, 20)

    results = []
    for run in (sample, tf.function(sample)):
        tf.random.set_seed(1)
        results.append(run())
    assert sorted(results[0].sampled_candidates.numpy()) == list(range(20))
    assert np.all(np.abs(results[0].sampled_expected_count.numpy() - 0.75) <= 0.25)
    for eager, compiled in zip(*results):
        np.testing.assert_allclose(compiled, eager, rtol=1e-6)
    with pytest.raises(tf.errors.InvalidArgumentError, match="3 different classes out of 2"):
        tf.random.uniform_candidate_sampler([[0]], 1, 3, True, 2)


@pytest.mark.parametrize("loss", [tf.nn.nce_loss, tf.nn.sampled_softmax_loss])
def test_a_sampled_loss_touches_only_its_rows(loss):
    weights, biases = tf.Variable(tf.ones([1000, 2])), tf.Variable(tf.zeros([1000]))
    with tf.GradientTape() as tape:
        value = loss(weights, biases, [[7], [900]], tf.ones([2, 2]), 5, 1000)
    for slices in tape.gradient(value, [weights, biases]):
        assert len(slices.indices) == 7 and {7, 900} <= set(slices.indices.numpy())


@pytest.mark.parametrize("labels", [[], [2], [1, 1], [1, 2, 1], [1, 1, 1]])
def test_ctc_sums_over_every_path_that_spells_the_labels(labels):
    logits = tf.Variable(np.random.default_rng(0).normal(size=(4, 1, 3)))
    chances = tf.nn.softmax(logits).numpy()[:, 0]
    total = sum(
        chances[range(4), path].prod()
        for path in itertools.product(range(3), repeat=4)
        if [k for k, _ in itertools.groupby(path) if k] == labels
    )
    with tf.GradientTape() as tape:
        loss = tf.nn.ctc_loss([(labels + [0] * 3)[:3]], logits, [len(labels)], [4])
    np.testing.assert_allclose(tf.exp(-loss), [total])
    assert np.isfinite(tape.gradient(loss, logits)).all()
