"""A source that a branch, a loop or a call gave gets its whole gradient, or a refusal."""

import numpy as np
import pytest

import tailrace as tf

X = tf.constant([0.5, -1.0])
WEIGHT, OTHER = tf.Variable([2.0, 3.0]), tf.Variable([1.0, 4.0])


def last_state(x, n, function):
    with tf.GradientTape() as tape:
        tape.watch(x)
        state, total = x, tf.reduce_sum(x * x)
        for i in tf.range(n):
            if i < 2:
                state = tf.concat([tf.tanh(state), state[:1]], 0)
            total += tf.reduce_sum(state**3)
    return tape.gradient(total, state)


def watched_inside(x, n, function):
    with tf.GradientTape() as tape:
        if n > 0:
            hidden = tf.sin(x)
            tape.watch(hidden)
            score = hidden * hidden
        else:
            hidden = tf.cos(x)
            tape.watch(hidden)
            score = hidden**3
    return tape.gradient(score, hidden)


def chosen_before_the_tape(x, n, function):
    noisy = x + 1 if n > 0 else x
    with tf.GradientTape() as tape:
        tape.watch(noisy)
        loss = noisy * x
    return tape.gradient(loss, noisy)


def chosen_after_the_tape(x, n, function):
    with tf.GradientTape() as tape:
        layers = [x * WEIGHT]
        layers.append(tf.sin(layers[0]))
        loss = layers[1] * layers[0]
    return tape.gradient(loss, layers[n % 2])


def passed_on_before_the_tape(x, n, function):
    noisy = x
    for _ in tf.range(n):
        noisy += 1
    with tf.GradientTape() as tape:
        tape.watch(x)
        loss = noisy * x
    return tape.gradient(loss, x)


def targets_chosen_after_the_tape(x, n, function):
    with tf.GradientTape() as tape:
        losses = [x * WEIGHT]
        for _ in tf.range(n):
            losses.append(tf.sin(losses[-1]))
        square, cube = WEIGHT**2, WEIGHT**3
    return tape.gradient([losses[-1], square if n > 0 else cube], WEIGHT)


def chosen_variable(x, n, function):
    variable = WEIGHT if n > 0 else OTHER
    with tf.GradientTape() as tape:
        loss = variable * WEIGHT * OTHER * x
    return tape.gradient(loss, variable)


def features_and_score(x, n):
    features = tf.reshape(x * WEIGHT, [1, 2]) if n > 0 else x[None]
    return features, tf.sin(features) * features


def jacobian_by_a_result(x, n, function):
    with tf.GradientTape() as tape:
        tape.watch(x)
        features, score = function(features_and_score)(x, n)
    return tape.jacobian(score, features)


def argument_watched_as_a_result(x, n, function):
    with tf.GradientTape() as tape:
        same, scaled = function(lambda x: (x, x * WEIGHT))(x)
        tape.watch(same)
        loss = same * scaled
    return tape.gradient(loss, same)


def second_order_by_a_result(x, n, function):
    def model(x, n):
        if n > 0:
            features = tf.reshape(x, [1, 2])
            score = tf.sin(features)
        else:
            features = score = x[None] * WEIGHT
        return features, score * score

    with tf.GradientTape() as outer:
        outer.watch(x)
        with tf.GradientTape() as inner:
            inner.watch(x)
            features, score = function(model)(x, n)
        slope = inner.gradient(score, features)
    return outer.gradient(slope, features)


INSIDE = [last_state, watched_inside, chosen_before_the_tape, chosen_after_the_tape, chosen_variable]
INSIDE += [passed_on_before_the_tape, targets_chosen_after_the_tape]
AROUND_A_CALL = [jacobian_by_a_result, argument_watched_as_a_result, second_order_by_a_result]


@pytest.mark.parametrize(
    ("program", "is_traced"),
    [*((x, True) for x in INSIDE + AROUND_A_CALL), *((x, False) for x in AROUND_A_CALL)],
)
def test_the_gradient_is_whole(program, is_traced):
    run = tf.function(program) if is_traced else program
    for n in map(tf.constant, (0, 3)):
        np.testing.assert_allclose(run(X, n, tf.function), program(X, n, lambda f: f), rtol=1e-5)


@pytest.mark.parametrize(
    "same",
    [
        lambda x: tf.broadcast_to(x, [1, 2]),
        lambda x: tf.ensure_shape(x, [1, 2]),
        lambda x: tf.pad(x, [[0, 0], [0, 0]]),
        lambda x: tf.linalg.band_part(x, -1, -1),
        lambda x: tf.saturate_cast(x, tf.float32),
        lambda x: tf.debugging.check_numerics(x, ""),
    ],
)
def test_an_operation_with_nothing_to_do_gives_a_new_source(same):
    x = X[None]
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = same(x)
        loss = 3 * y + x
    assert tape.gradient(loss, y).numpy().tolist() == [[3, 3]]


def states_of(x, n):
    states = []
    for _ in tf.range(n):
        x = tf.sin(x * WEIGHT)
        states.append(x)
    return states, x


@tf.function
def item_of_a_list(x, n):
    with tf.GradientTape() as tape:
        states, last = states_of(x, n)
    return tape.gradient(last, states[0])


def item_of_a_returned_list(x, n):
    with tf.GradientTape() as tape:
        states, last = tf.function(states_of)(x, n)
    return tape.gradient(last, states[0])


@tf.function
def tape_of_a_branch(x, n):
    tape, loss = tf.GradientTape(), x
    if n > 0:
        with tape:
            loss = x * WEIGHT
    return tape.gradient(loss, WEIGHT)


def tensor_left_in_a_function(x, n):
    seen = []

    @tf.function
    def model(x):
        seen.append(x * WEIGHT)
        return seen[0] ** 2

    with tf.GradientTape() as tape:
        loss = model(x)
    return tape.gradient(loss, seen[0])


def watched_in_a_function(x, n):
    @tf.function
    def model(x):
        features = tf.sin(x)
        tape.watch(features)
        return features, features**2

    with tf.GradientTape() as tape:
        features, score = model(x)
    return tape.gradient(score, features)


def recorded_jacobian(x, n):
    with tf.GradientTape() as outer:
        with tf.GradientTape() as inner:
            features, score = tf.function(features_and_score)(x, n)
        slopes = inner.jacobian(score, features)
    return outer.gradient(slopes, features)


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (item_of_a_list, "is in a list"),
        (item_of_a_returned_list, "is in a list"),
        (tape_of_a_branch, "recorded inside"),
        (tensor_left_in_a_function, "which has ended"),
        (watched_in_a_function, "`watch` was called inside"),
        (recorded_jacobian, "recorded a Jacobian"),
    ],
)
def test_what_cannot_be_whole_is_refused_at_the_users_line(program, message):
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError, match=rf"(?s){message}.*\.gradient\("):
        program(X, tf.constant(2))


def slopes_of_a_kernel(x, y):
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        z = x * x * y
    with tf.autodiff.ForwardAccumulator(x, 1.0) as forward:
        w = x * x * y
    return [
        tape.gradient(z, x),
        tape.gradient(z, y, unconnected_gradients="zero"),
        tape.jacobian(z, x),
        forward.jvp(w),
    ]


def test_a_source_counts_its_uses_as_another_argument():
    a, b = tf.constant(2.0), tf.constant(3.0)
    inner = tf.function(slopes_of_a_kernel)
    for function in inner, tf.function(lambda x, y: inner(x, y)):
        for pair in [(a, b)] * 3 + [(a, a), (b, b), (b, a)]:
            assert list(map(float, function(*pair))) == list(map(float, slopes_of_a_kernel(*pair)))
    captured = tf.function(lambda x: slopes_of_a_kernel(x, a)[0])
    assert [float(captured(x)) for x in (b, b, b, a)] == [12, 12, 12, 12]
    assert float(captured(tf.constant(2.0))) == 8


@pytest.mark.parametrize("is_converted", [True, False])
def test_a_loop_variable_that_starts_as_another_input_is_refused(is_converted):
    def step(adversarial, x):
        with tf.GradientTape() as tape:
            tape.watch(adversarial)
            loss = adversarial * x
        return adversarial + tape.gradient(loss, adversarial)

    def attack(x, start):
        adversarial = start(x)
        if not is_converted:
            return tf.while_loop(lambda a: a < 7, lambda a: [step(a, x)], [adversarial])[0]
        while adversarial < 7:
            with tf.GradientTape() as tape:
                tape.watch(adversarial)
                loss = adversarial * x
            adversarial += tape.gradient(loss, adversarial)
        return adversarial

    x = tf.constant(2.0)
    assert float(tf.function(attack)(x, tf.identity)) == float(attack(x, tf.identity)) == 8
    with pytest.raises(tf.errors.OperatorNotAllowedInGraphError, match="a tensor of its own"):
        tf.function(attack)(x, lambda x: x)
