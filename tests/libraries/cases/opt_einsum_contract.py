"""opt_einsum, which picks its back end from the class of the operands."""

import numpy as np
import opt_einsum
import tensorflow as tf

A = np.arange(9.0).reshape(3, 3) / 9


def case_automatic_backend():
    a = tf.constant(A)
    return tf.function(lambda a: opt_einsum.contract("ij,jk,kl->il", a, a, a))(a)


def case_named_backend():
    return tf.function(lambda a: opt_einsum.contract("ij,jk,ki->", a, a, a, backend="tensorflow"))(
        tf.constant(A)
    )


def case_arrays_through_tensorflow():
    return opt_einsum.contract_expression("ij,jk,kl->il", *[(3, 3)] * 3)(A, A, A, backend="tensorflow")
