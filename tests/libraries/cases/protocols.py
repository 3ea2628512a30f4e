"""What libraries built on TensorFlow rely on, without the libraries."""

import abc

import tensorflow as tf


def case_freezing_a_variable_as_gpflow_does():
    module = tf.Module()
    module.fixed, module.free = tf.Variable(1.0), tf.Variable(2.0)
    module.fixed._trainable = False
    with tf.GradientTape() as tape:
        y = module.fixed * module.free
    return module.fixed.trainable, len(module.trainable_variables), tape.gradient(y, module.fixed) is None


def case_variable_subclass_with_dtype_property():
    class Dial(type(tf.Variable(1.0))):
        @property
        def dtype(self):
            return tf.float32

    return Dial(2.0) * 3.0


def case_variable_has_a_metaclass():
    return issubclass(type(tf.Variable), abc.ABCMeta)


def case_graph_of_a_tensor_while_tracing():
    @tf.function
    def same(x):
        return x.graph is tf.constant(1).graph

    return same(tf.constant(1.0))


def case_dimension_arithmetic():
    rows, columns = tf.TensorShape([2, 3]).dims
    return int(sum([rows, columns])), int(rows * columns), rows < 3


def case_module_that_flattens_itself():
    class Gaussian(tf.Module):
        def __init__(self, centre):
            self.centre = centre

        def __tf_flatten__(self):
            return None, (self.centre,)

        @classmethod
        def __tf_unflatten__(cls, metadata, parts):
            return cls(*parts)

    return tf.function(lambda g: Gaussian(g.centre + 1.0))(Gaussian(tf.constant(1.0))).centre


def case_tensors_say_they_are_tensorflows():
    return type(tf.constant(1.0)).__module__.partition(".")[0]


def case_gradient_function_is_not_traced_unless_needed():
    traced = []

    @tf.custom_gradient
    def solve(x):
        def adjoint(g):
            traced.append(1)
            return solve(g)

        return 2.0 * x, adjoint

    tf.function(solve)(tf.constant(1.0))
    return len(traced)
