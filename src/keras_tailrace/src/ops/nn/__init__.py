"""The ops of neural networks."""

from keras_tailrace.src.ops.nn.activations import *  # noqa: F403
from keras_tailrace.src.ops.nn.layers import *  # noqa: F403
from keras_tailrace.src.ops.nn.losses import *  # noqa: F403
from keras_tailrace.src.ops.nn.windows import *  # noqa: F403
from keras_tailrace.src.tensors import missing_ops

__getattr__ = missing_ops(__name__)
