"""Functions that between them use every kind of thing that a SavedModel has to hold.

Each takes a module with variables `w` [3, 3] and `count`, and a float32 matrix [n, 3].
"""

import numpy as np

import tailrace as tf

FUNCTIONS = {}


def model(function):
    FUNCTIONS[function.__name__] = function
    return function


def build(name, shape=(None, 3)):
    root = tf.Module()
    root.w = tf.Variable(np.random.default_rng(0).normal(size=(3, 3)).astype("float32") / 2)
    root.count = tf.Variable(0)
    root.f = tf.function(lambda x: FUNCTIONS[name](root, x), input_signature=[tf.TensorSpec(shape)])
    return root


def observe(library, root, rows):
    """Return a result, its gradients, and the count afterwards."""
    x = library.constant(np.random.default_rng(rows).normal(size=(rows, 3)).astype("float32"))
    with library.GradientTape() as tape:
        tape.watch(x)
        y = root.f(x)
        loss = library.reduce_sum(library.sin(y))
    gradients = tape.gradient(loss, [x, root.w], unconnected_gradients="zero")
    return [np.array(library.convert_to_tensor(z)) for z in (y, *gradients, root.count)]


@model
def branches(m, x):
    if tf.shape(x)[0] > 2:
        m.count.assign_add(1)
        return x @ m.w
    return tf.tanh(x) * m.w[0]


@model
def recurrent(m, x):
    states, h = tf.TensorArray(tf.float32, tf.shape(x)[0]), tf.zeros([1, 3])
    for i in tf.range(tf.shape(x)[0]):
        h = tf.tanh(h @ m.w + x[i])
        states = states.write(i, h)
    return states.stack()


@model
def growing_list(m, x):
    kept = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=[3])
    for row in x @ m.w:
        if row[0] > 0:
            kept = kept.write(kept.size() + 1, row)
    return tf.concat([kept.stack(), x], 0)


@model
def growing_shape(m, x):
    for _ in tf.range(2):
        tf.autograph.experimental.set_loop_options(shape_invariants=[(x, tf.TensorShape([None, 3]))])
        x = tf.concat([x, x[-1:] @ m.w], 0)
    return x


@model
def nested_loops(m, x):
    for i in tf.range(3):
        for _ in tf.range(i):
            m.count.assign(m.count * 2 + i)
            x = tf.sin(x @ m.w) if i % 2 == 0 else x * m.w[1]
    return x


@model
def gradient_of_loops(m, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = nested_loops(m, x) + recurrent(m, x)[:, 0]
    return tape.gradient(y, x)


@model
def reads_between_writes(m, x):
    before = m.count.read_value()
    m.count.assign_add(3)
    between = m.count.read_value()
    m.count.assign(m.count * 5)
    return x @ m.w * tf.cast(before + 10 * between, tf.float32) / 100


@model
def custom_gradients(m, x):
    @tf.custom_gradient
    def clipped(z):
        return z * 2, lambda g: tf.clip_by_value(g, -0.1, 0.1)

    @tf.custom_gradient
    def scaled(z):
        y = tf.exp(z @ m.w)
        return y, lambda g, variables: (g * y * 3, [tf.ones_like(variables[0]) * tf.reduce_sum(g)])

    return clipped(scaled(x)) + tf.grad_pass_through(tf.round)(x)


@model
def custom_gradient_in_a_loop(m, x):
    @tf.custom_gradient
    def reversed_(z):
        return tf.identity(z), lambda g: -g

    for _ in tf.range(2):
        x = reversed_(x @ m.w)
    return x


@model
def stateless_random(m, x):
    return x @ m.w * tf.random.stateless_normal(tf.shape(x), [1, 2])


@model
def large_constant(m, x):
    table = tf.constant(np.linspace(0, 1, 3000, dtype="float32").reshape(3, 1000))
    return tf.reduce_mean(x @ m.w @ table, 1)


@model
def images(m, x):
    image = tf.reshape(tf.tile(x, [4, 4]), [1, -1, 12, 1])
    y = tf.nn.conv2d(image, m.w[..., None, None], 1, "SAME")
    return tf.nn.avg_pool2d(tf.nn.max_pool2d(y, 2, 1, "VALID"), 2, 2, "SAME")


@model
def library_calls(m, x):
    spectrum = tf.abs(tf.signal.rfft(x))
    return tf.linalg.solve(m.w, tf.transpose(x))[:2] + tf.transpose(spectrum)


@model
def strings(m, x):
    text = tf.strings.format("{} rows", tf.shape(x)[0]) + tf.strings.as_string(m.count, width=3)
    return x @ m.w * tf.cast(tf.strings.length(text), tf.float32) / 10
