"""`keras.ops`. Keras documents each op, and checks most arguments before they get here."""

from keras_tailrace.src.ops import core, image, linalg, math, nn, numpy, overloads  # noqa: F401
from keras_tailrace.src.ops.core import *  # noqa: F403

overloads.install()
