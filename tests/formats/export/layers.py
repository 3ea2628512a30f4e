"""The layers that stay whole until they are lowered, with what each format should make of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import tailrace as tf
from tailrace._src.primitives.nn.attention import attention


class Layer(NamedTuple):
    function: Callable
    shapes: list
    # The operations of the layer and of its gradients. Empty where it is decomposed.
    graph_def: str
    onnx: str
    stablehlo: str

    def inputs(self, batch=2):
        rng = np.random.default_rng(0)
        return [rng.normal(size=[n or batch for n in shape]).astype(np.float32) for shape in self.shapes]

    def with_gradients(self, *xs, tf=tf):
        with tf.GradientTape() as tape:
            tape.watch(xs)
            y = self.function(*xs)
            loss = tf.reduce_sum(tf.sin(y))
        return [y, *tape.gradient(loss, list(xs))]

    def concrete(self, gradients, known="batch"):
        """`known` says which sizes are: "all", all but the "batch", or only those of the "channels"."""
        shapes = [x.shape for x in self.inputs()] if known == "all" else self.shapes
        if known == "channels":
            shapes = [[None] * (len(s) - 1) + [s[-1]] if s[0] is None else s for s in shapes]
        function = self.with_gradients if gradients else lambda *xs: [self.function(*xs)]
        return tf.function(function, autograph=False).get_concrete_function(*map(tf.TensorSpec, shapes))

    def assert_gives(self, found, batch=2):
        expected = self.with_gradients(*map(tf.constant, self.inputs(batch)))
        for a, b in zip(found, expected):
            np.testing.assert_allclose(np.asarray(a), b, atol=2e-5, rtol=2e-5, strict=True)


def _attend(**how):
    return lambda q, k, v, *bias: attention(q, k, v, tf.constant(0.4), *bias, **how)


IMAGE, SEQUENCE, VOLUME = [None, 7, 6, 3], [None, 9, 3], [None, 5, 4, 5, 2]
QKV = [[None, 4, 2, 3], [None, 5, 2, 3], [None, 5, 2, 6]]
# The second row may attend to nothing.
MASK = tf.constant([[1, 0, 1, 1, 0], [0] * 5, [0, 1, 1, 0, 1], [1] * 5]) > 0
DEPTHWISE = " ".join(f"DepthwiseConv2dNative{end}" for end in ("", "BackpropInput", "BackpropFilter"))
GROUPED, POOLED, ATTENDED = "feature_group_count = 3", "reduce_window", 'composite "tailrace.attention"'

LAYERS = {
    "depthwise": Layer(
        lambda x, w: tf.nn.depthwise_conv2d(x, w, [1, 2, 2, 1], "SAME"),
        [IMAGE, [3, 2, 3, 2]],
        *(DEPTHWISE, "Conv", GROUPED),
    ),
    "depthwise_sequence": Layer(
        lambda x, w: tf.nn.conv1d(x, w, 2, "VALID"), [SEQUENCE, [3, 1, 3]], DEPTHWISE, "Conv", GROUPED
    ),
    "depthwise_unequal_strides": Layer(
        lambda x, w: tf.nn.conv2d(x, w, [2, 1], "SAME"), [IMAGE, [2, 2, 1, 6]], "", "Conv", GROUPED
    ),
    "depthwise_dilated": Layer(
        lambda x, w: tf.nn.depthwise_conv2d(x, w, [1] * 4, "SAME", dilations=[2, 2]),
        [IMAGE, [3, 3, 3, 1]],
        *("", "Conv", GROUPED),
    ),
    "average": Layer(
        lambda x: tf.nn.avg_pool2d(x, 3, 2, "SAME"), [IMAGE], "AvgPool AvgPoolGrad", "AveragePool", POOLED
    ),
    "average_sequence": Layer(
        lambda x: tf.nn.avg_pool1d(x, 2, 3, "VALID"), [SEQUENCE], "AvgPool AvgPoolGrad", "AveragePool", POOLED
    ),
    "average_skipping_cells": Layer(
        lambda x: tf.nn.avg_pool2d(x, 2, 4, "SAME"), [IMAGE], "AvgPool AvgPoolGrad", "", POOLED
    ),
    "average_volume": Layer(
        lambda x: tf.nn.avg_pool3d(x, 3, 2, "SAME"),
        [VOLUME],
        "AvgPool3D AvgPool3DGrad",
        "AveragePool",
        POOLED,
    ),
    "average_dilated": Layer(
        lambda x: tf.nn.pool(x, [2, 3], "AVG", None, "SAME", dilations=[2, 2]), [IMAGE], "", "", POOLED
    ),
    "maximum_with_ties": Layer(
        lambda x: tf.nn.max_pool2d(tf.stop_gradient(tf.round(x)) + (x - tf.stop_gradient(x)), 3, 2, "SAME"),
        [IMAGE],
        *("MaxPool MaxPoolGrad", "MaxPool", POOLED),
    ),
    "maximum_sequence": Layer(
        lambda x: tf.nn.max_pool1d(x, 3, 2, "SAME"), [SEQUENCE], "MaxPool MaxPoolGrad", "MaxPool", POOLED
    ),
    "maximum_volume": Layer(
        lambda x: tf.nn.max_pool3d(x, 2, 1, "VALID"), [VOLUME], "MaxPool3D", "MaxPool", POOLED
    ),
    "attention": Layer(_attend(), QKV, "", "Attention", ATTENDED),
    "attention_causal": Layer(_attend(causal=True), QKV, "", "Attention", ATTENDED),
    "attention_masked": Layer(_attend(mask=MASK, causal=True), [*QKV, [2, 1, 5]], "", "Attention", ATTENDED),
    "attention_keys_masked": Layer(_attend(mask=MASK[0]), QKV, "", "Attention", ATTENDED),
    "attention_capped": Layer(_attend(cap=1.5), [*QKV, [4, 5]], "", "", ATTENDED),
}
