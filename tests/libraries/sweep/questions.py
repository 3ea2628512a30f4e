"""What the sweep asks of a distribution or a bijector. Each answer is a list of tensors."""

import numpy as np
import tensorflow as tf

# Samples come in rounds, whose spread gives the error of a mean.
ROUNDS, DRAWS = 10, 400
_AT_POINTS = "log_prob prob cdf log_cdf survival_function log_survival_function".split()
_SUMMARIES = "mean variance stddev covariance mode entropy".split()
_DIFFERENTIATED = {
    "log_prob",
    "cdf",
    "entropy",
    "kl",
    "forward",
    "inverse",
    "forward_log_det",
    "inverse_log_det",
}


def _weighted_sum(tensors):
    """Give each element its own weight, so that a gradient in the wrong place shows."""
    terms = []
    for x in tensors:
        if x.dtype.is_floating:
            weights = 1.5 + tf.cos(tf.cast(tf.range(tf.size(x)), x.dtype))
            terms.append(tf.cast(tf.reduce_sum(tf.reshape(x, [-1]) * weights), tf.float64))
    return tf.add_n(terms) if terms else tf.constant(0.0)


def _gradients(function, *inputs):
    """Return what a function gives, and the gradients of a weighted sum of it."""
    sources = [x for x in tf.nest.flatten(inputs) if x.dtype.is_floating]
    with tf.GradientTape() as tape:
        tape.watch(sources)
        results = tf.nest.flatten(function(*inputs))
        total = _weighted_sum(results)
    found = tape.gradient(total, sources, unconnected_gradients="zero")
    return [tf.convert_to_tensor(gradient) for gradient in found]


def _of_distribution(make):
    def at_points(method):
        def ask(parameters, points):
            made = make(**parameters)
            return getattr(made, method)(tf.nest.pack_sequence_as(made.dtype, points))

        return ask

    def summary(method):
        return lambda parameters, _: getattr(make(**parameters), method)()

    def quantile(parameters, points):
        made = make(**parameters)
        levels = np.reshape([0.01, 0.4, 0.95], [3] + [1] * made.batch_shape.rank)
        return made.quantile(tf.constant(levels, points[0].dtype))

    def divergence(parameters, _):
        other = make(**{name: 1.1 * value for name, value in parameters.items()})
        return make(**parameters).kl_divergence(other)

    def unconstrained(parameters, points):
        made = make(**parameters)
        return made.experimental_default_event_space_bijector().inverse(
            tf.nest.pack_sequence_as(made.dtype, points)
        )

    return {
        **{method: at_points(method) for method in _AT_POINTS},
        **{method: summary(method) for method in [*_SUMMARIES, "batch_shape_tensor", "event_shape_tensor"]},
        "quantile": quantile,
        "kl": divergence,
        "unconstrained": unconstrained,
    }


def _of_bijector(make, example):
    count = len(tf.nest.flatten(example))

    def forwards(method):
        def ask(parameters, points):
            return getattr(make(**parameters), method)(tf.nest.pack_sequence_as(example, points[:count]))

        return ask

    def backwards(method):
        def ask(parameters, points):
            made = make(**parameters)
            image = tf.nest.pack_sequence_as(made.inverse_min_event_ndims, points[count:])
            return getattr(made, method)(image)

        return ask

    return {
        "forward": forwards("forward"),
        "inverse": backwards("inverse"),
        "forward_log_det": forwards("forward_log_det_jacobian"),
        "inverse_log_det": backwards("inverse_log_det_jacobian"),
    }


def questions(entry):
    """Return functions of the parameters and a list of points, by name. A bijector's has its images last."""
    asked = _of_distribution(entry.make) if entry.point is None else _of_bijector(entry.make, entry.point)
    found = {}
    for name, ask in asked.items():
        # Fresh tensors keep a bijector from answering out of its cache.
        def fresh(*inputs, ask=ask):
            return tf.nest.flatten(ask(*tf.nest.map_structure(tf.identity, inputs)))

        found[name] = lambda *inputs, ask=fresh: [tf.convert_to_tensor(x) for x in ask(*inputs)]
        if name in _DIFFERENTIATED:
            found[f"{name} gradient"] = lambda *inputs, ask=fresh: _gradients(ask, *inputs)
    return found


def draw(make, parameters, seed, has_gradient, by_quantile=False):
    """Return samples, their log density, which shows how their parts depend on each other, and gradients."""
    sources = list(parameters.values()) if has_gradient else []
    with tf.GradientTape() as tape:
        tape.watch(sources)
        made = make(**parameters)
        if by_quantile:
            samples = made.quantile(
                tf.random.stateless_uniform([DRAWS, *made.batch_shape], seed, dtype=made.dtype)
            )
        else:
            samples = made.sample(DRAWS, seed=seed)
        # The arctangent keeps heavy tails from deciding the mean.
        parts = tf.nest.flatten(samples)
        total = _weighted_sum([tf.reduce_mean(tf.atan(x), 0) for x in parts if x.dtype.is_floating])
    found = tape.gradient(total, sources, unconnected_gradients="zero") if sources else []
    return parts, made.log_prob(samples), [tf.convert_to_tensor(gradient) for gradient in found]
