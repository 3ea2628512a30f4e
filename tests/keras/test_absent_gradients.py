"""In a graph, optimizers skip the variables that the path taken did not use, as they do eagerly."""

import numpy as np
import pytest

import tailrace as tf
from tailrace._src.api import config

keras = tf.keras
optimizers = keras.optimizers
pytestmark = pytest.mark.filterwarnings("ignore:Gradients do not exist")

OPTIMIZERS = {
    "momentum": lambda: optimizers.SGD(0.1, momentum=0.9),
    "weight decay": lambda: optimizers.AdamW(0.1, weight_decay=0.5, use_ema=True),
    "own weight decay": lambda: optimizers.Muon(0.1, weight_decay=0.5),
    "accumulation": lambda: optimizers.Nadam(0.1, gradient_accumulation_steps=2, global_clipnorm=0.5),
    "loss scale": lambda: optimizers.LossScaleOptimizer(optimizers.SGD(0.1, momentum=0.9), initial_scale=2.0),
}


def plain(optimizer, gradients, variables):
    optimizer.apply_gradients(zip(gradients, variables))


def clipped_each(optimizer, gradients, variables):
    optimizer.apply([None if g is None else tf.clip_by_norm(g, 0.5) for g in gradients], variables)


def clipped(optimizer, gradients, variables):
    optimizer.apply(tf.clip_by_global_norm(gradients, 0.5)[0])


def filtered(optimizer, gradients, variables):
    optimizer.apply_gradients([(g, x) for g, x in zip(gradients, variables) if g is not None])


def filtered_and_clipped(optimizer, gradients, variables):
    kept, owners = [], []
    for g, x in zip(gradients, variables):
        if g is None:
            continue
        kept.append(tf.clip_by_value(g, -3, 3))
        owners.append(x)
    optimizer.apply(tf.clip_by_global_norm(kept, 0.5)[0], owners)


def in_a_function(optimizer, gradients, variables):
    call = tf.function if tf.inside_function() else lambda f: f
    call(plain)(optimizer, gradients, variables)


def stateless(optimizer, gradients, variables):
    values = optimizer.stateless_apply(optimizer.variables, gradients, variables)
    for variable, value in zip([*variables, *optimizer.variables], [*values[0], *values[1]]):
        variable.assign(value)


def trained(make, update, function, strategy=None):
    with (strategy or tf.distribute.get_strategy()).scope():
        first, table = keras.Variable([1.0, 2.0]), keras.Variable(np.ones((3, 2), "float32"))
        second = keras.Variable(3.0)
        second.constraint = lambda x: 0.9 * x
        variables, optimizer = [first, second, table], make()
        optimizer.build(variables)

    def step(use_first):
        with tf.GradientTape() as tape:
            rows = tf.reduce_sum(tf.gather(table, [0, 2]) ** 2)
            loss = tf.reduce_sum(first * first) + rows if use_first else second * second
        update(optimizer, tape.gradient(loss, variables), variables)

    run = function(step if strategy is None else lambda x: strategy.run(step, (x,)))
    for use_first in (True, False, False, True, True, False):
        run(tf.constant(use_first))
    return [x.numpy() for x in (*variables, *optimizer.variables)]


def assert_like_eager(make, update, strategy=None):
    got, want = (trained(make, update, function, strategy) for function in (tf.function, lambda f: f))
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_no_part_of_a_step_touches_an_unused_variable(name):
    assert_like_eager(OPTIMIZERS[name], plain)


@pytest.mark.parametrize(
    "update", [clipped_each, clipped, filtered, filtered_and_clipped, in_a_function, stateless]
)
def test_gradients_stay_absent_on_their_way_to_the_optimizer(update):
    assert_like_eager(OPTIMIZERS["momentum"], update)


def test_replicas_skip_a_variable_that_none_of_them_used(monkeypatch):
    monkeypatch.setattr(config._settings, "split", None)
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(tf.config.list_logical_devices("CPU"))
    assert_like_eager(OPTIMIZERS["momentum"], plain, strategy)


def test_a_step_without_any_gradient_is_an_error():
    weight, optimizer = keras.Variable(1.0), optimizers.SGD(0.1)

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            loss = weight * x if x > 0 else x
        optimizer.apply(tape.gradient(loss, [weight]), [weight])

    step(tf.constant(1.0))
    with pytest.raises(ValueError, match="No gradients provided"):
        step(tf.constant(-1.0))
    assert weight.numpy() == pytest.approx(0.9)
