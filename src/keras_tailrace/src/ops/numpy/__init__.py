"""The ops that have NumPy's names. Those that Keras can build from others are left to it."""

from keras_tailrace.src.ops.numpy.creation import *  # noqa: F403
from keras_tailrace.src.ops.numpy.elementwise import *  # noqa: F403
from keras_tailrace.src.ops.numpy.products import *  # noqa: F403
from keras_tailrace.src.ops.numpy.reductions import *  # noqa: F403
from keras_tailrace.src.ops.numpy.searching import *  # noqa: F403
from keras_tailrace.src.ops.numpy.shaping import *  # noqa: F403
from keras_tailrace.src.tensors import missing_ops

__getattr__ = missing_ops(__name__)
