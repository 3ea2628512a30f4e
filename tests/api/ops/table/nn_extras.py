"""Sampled losses, CTC, and moving between space and the batch."""

import numpy as np
from api.ops.rows import NUMBERS, WIDE_FLOATS, Index, Row, T


def sampled(name, **keywords):
    def call(tf, weights, biases, labels, inputs, *candidates):
        loss = getattr(tf.nn, name)
        return loss(weights, biases, labels, inputs, 3, 6, 2, sampled_values=candidates, **keywords)

    tables = T("6 D", -1, 1), T("6", -1, 1)
    counts = T("B 2", 0.1, 1, gradient=False), T("3", 0.1, 1, gradient=False)
    distinct = Index("3", 6, "int64", then=lambda a: (a[0] + np.array([0, 1, 3])) % 6)
    inputs = *tables, Index("B 2", 6, "int64"), T("B D", -1, 1), distinct, *counts
    return Row(f"nn.{name}", call, *inputs, dtypes=["float32"], tolerance=4)


def spelled(shape, low, **keywords):
    lengths = T("B", 0, 4, "int32"), T("B", 5, "F+5", "int32")
    labels = T("B 3", low, low + 3, "int32")
    return Row(
        "nn.ctc_loss", labels, T(shape), *lengths, dtypes=["float32"], tolerance=10, gradients=1, **keywords
    )


ROWS = [
    sampled("nce_loss"),
    sampled("nce_loss", remove_accidental_hits=True),
    sampled("sampled_softmax_loss"),
    spelled("F+4 B 4", 1),
    spelled("B F+4 4", 0, logits_time_major=False, blank_index=-1),
    Row(
        "space_to_batch",
        T("b 2*H 3*W+1 c"),
        block_shape=[2, 3],
        paddings=[[1, 1], [0, 2]],
        dtypes=NUMBERS,
    ),
    Row(
        "required_space_to_batch_paddings",
        lambda tf, sizes: tf.required_space_to_batch_paddings(sizes, [2, 3], [[1, 0], [0, 4]]),
        T("2", 0, 9),
        dtypes=("int32",),
        any_rank=False,
    ),
    Row("space_to_batch_nd", T("b 2*N"), block_shape=[2], paddings=[[0, 0]], dtypes=WIDE_FLOATS),
    Row("batch_to_space", T("6*b H+1 W c"), block_shape=[2, 3], crops=[[1, 1], [0, 2]], dtypes=NUMBERS),
    Row("batch_to_space", T("4*b H W c"), block_shape=2, crops=[[0, 0], [0, 1]], dtypes=WIDE_FLOATS),
    Row("nn.max_pool_with_argmax", T("B H W C"), ksize=(3, 2), strides=2, padding="SAME", dtypes=WIDE_FLOATS),
    Row(
        "nn.max_pool_with_argmax",
        T("B H+1 W+1 C", then=lambda x: x.round()),
        **{"ksize": 2, "strides": 1, "padding": "VALID", "include_batch_in_index": True},
        dtypes=WIDE_FLOATS,
        gradients=0,
    ),
]
