"""einops on TensorFlow's tensors, eagerly and in graphs."""

import einops
import tensorflow as tf

X = tf.reshape(tf.range(24.0), [2, 3, 4])


def work(x):
    return (
        einops.rearrange(x, "b c (h w) -> b h (w c)", h=2),
        einops.reduce(x, "b c n -> c", "mean"),
        einops.repeat(x[:, 0, 0], "b -> b k", k=2),
        einops.einsum(x, x, "b i n, b j n -> b i j"),
        einops.pack([x, x[:, 0]], "b * n")[0],
    )


def case_eager():
    return work(X)


def case_graph():
    return tf.function(work)(X)


def case_unknown_batch():
    return tf.function(work, input_signature=[tf.TensorSpec([None, 3, 4])])(X)
