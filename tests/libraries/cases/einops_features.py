"""einops with unknown sizes, its layers and packing, and opt_einsum's expressions with constants."""

import einops
import numpy as np
import opt_einsum
import tensorflow as tf
from einops.layers.tensorflow import EinMix, Rearrange, Reduce

# TensorFlow cannot trace all of this with unknown sizes.
REFERENCE = "eager"
X = np.arange(48, dtype="f").reshape(2, 4, 6) / 10


def case_unknown_sizes():
    @tf.function(input_signature=[tf.TensorSpec([None, None, 6])])
    def run(x):
        heads = einops.rearrange(x, "b t (h d) -> b h t d", h=2)
        packed, shapes = einops.pack([x, x[:, 0]], "b * d")
        return [
            einops.einsum(heads, heads, "b h i d, b h j d -> b i j"),
            einops.reduce(x, "b (t 2) d -> b t", "max"),
            einops.repeat(x[:, 0], "b d -> (r b) d", r=2),
            einops.unpack(packed, shapes, "b * d")[1],
        ]

    return run(X)


def case_layers():
    mix = EinMix("b t d -> b t e", "d e", "e", d=6, e=2)
    model = tf.keras.Sequential([mix, Reduce("b t e -> b e", "mean"), Rearrange("b e -> e b")])
    model(X)
    model.set_weights([np.ones_like(w) for w in model.get_weights()])
    return tf.function(model)(X)


def case_expression_with_constants():
    expression = opt_einsum.contract_expression("abc,cd,bd->a", X.shape, X[0].T, (4, 4), constants=[1])
    return expression(tf.constant(X), tf.eye(4), backend="tensorflow")
