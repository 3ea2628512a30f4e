"""Distributions, bijectors and operators as values: in functions, loops, tapes, datasets and files."""

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp

tfd, tfb = tfp.distributions, tfp.bijectors
LOCS = np.array([0.0, 1.0, 2.0], "f")


def normal(loc, scale=1.0):
    return tfd.Normal(tf.cast(loc, tf.float32), scale * tf.ones_like(loc, tf.float32))


def case_arguments_and_results():
    @tf.function
    def pushed(base, bijector):
        return tfd.TransformedDistribution(base, tfb.Chain([tfb.Exp(), bijector]))

    mixture = tfd.Mixture(tfd.Categorical(probs=[0.3, 0.7]), [normal(0.0), normal(2.0)])
    found = [
        pushed(base, tfb.Scale(s)).log_prob(1.5)
        for base, s in [(normal(0.0), 2.0), (normal(1.0), 3.0), (mixture, 2.0)]
    ]
    return found, pushed.experimental_get_tracing_count()


def case_signatures_and_relaxed_shapes():
    def entropy(d):
        return tf.reduce_sum(d.entropy())

    spec = normal(LOCS)._type_spec.most_specific_common_supertype([normal(LOCS[:2])._type_spec])
    fixed, relaxed = tf.function(entropy, input_signature=[spec]), tf.function(entropy, reduce_retracing=True)
    found = [f(normal(np.zeros(n), 2.0)) for f in (fixed, relaxed) for n in (1, 2, 3)]
    return found, fixed.experimental_get_tracing_count()


def case_variables_inside():
    @tf.function
    def slopes(d):
        with tf.GradientTape() as tape:
            loss = -d.log_prob(1.0)
        return tape.gradient(loss, d.trainable_variables)

    first, second = (
        tfd.Normal(tf.Variable(x), tfp.util.TransformedVariable(x + 1, tfb.Softplus())) for x in (0.5, 2.0)
    )
    found = [slopes(first), slopes(second)]
    first.scale.assign(3.0)
    return found, slopes(first), tf.function(lambda: first)().stddev()


def case_a_conjugate_update_in_loops_and_branches():
    def updated(prior, flip):
        return tfd.Beta(prior.concentration1 + flip, prior.concentration0 + 1 - flip)

    @tf.function
    def run(flips):
        start = belief = tfd.Beta(1.0, 1.0)
        for flip in flips:
            belief = updated(belief, flip) if flip >= 0 else belief
        _, looped = tf.while_loop(lambda i, _: i < 2, lambda i, d: (i + 1, updated(d, flips[i])), (0, start))
        chosen = tf.cond(flips[0] > 0, lambda: belief, lambda: looped)
        return belief.mean(), looped.mean(), chosen.variance()

    return run(tf.constant([1.0, 0.0, -1.0, 1.0]))


def case_operators_in_a_loop():
    @tf.function
    def squared(operator, n):
        for _ in tf.range(n):
            operator = operator @ operator
        return tfd.MultivariateNormalLinearOperator(scale=operator)

    return squared(tf.linalg.LinearOperatorDiag([1.1, 0.9]), tf.constant(2)).stddev()


def case_watching_a_distribution():
    d = normal(LOCS, 2.0)
    with tf.GradientTape() as tape:
        tape.watch(tf.nest.flatten(d, expand_composites=True))
        loss = d.log_prob(0.5)
    return tape.gradient(loss, [d.loc, d.scale])


def case_maps_and_datasets():
    made = tf.vectorized_map(lambda x: normal(x, 2.0), tf.constant(LOCS))
    rows = tf.data.Dataset.from_tensor_slices(made).map(lambda d: tfd.Normal(d.loc + 1, d.scale))
    return (
        made.log_prob(0.0),
        tf.vectorized_map(lambda d: d.cdf(1.0), made),
        [d.mean() for d in rows.batch(2)],
    )


def case_checkpoints_and_saved_models():
    def fresh(x):
        module = tf.Module()
        module.prior = tfd.Normal(tf.Variable(x), tfp.util.TransformedVariable(x, tfb.Exp()))
        module.shifted = tf.function(lambda by: tfd.TransformedDistribution(module.prior, by))
        return module

    saved, restored = fresh(2.0), fresh(1.0)
    path = tf.train.Checkpoint(saved).save("checkpoint")
    tf.train.Checkpoint(restored).restore(path).assert_consumed()
    saved.shifted(tfb.Shift(1.0))
    tf.saved_model.save(saved, "saved")
    loaded = tf.saved_model.load("saved")
    return (
        restored.prior.stddev(),
        loaded.shifted(tfb.Shift(3.0)).log_prob(4.0),
        [name for name, _ in tf.train.list_variables(path)],
    )
