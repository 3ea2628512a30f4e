"""What Keras asks of a backend package. Start at `trainer.py` for `fit`, or at `ops/` for `keras.ops`.

Keras imports `trainer`, `layer` and `export` by those names. `workarounds.py` begins the changes that this
backend makes to Keras itself.
"""

from keras.src.backend.common.masking import get_keras_mask, set_keras_mask
from keras.src.backend.common.name_scope import name_scope

from keras_tailrace.src import ops, paths, random, rnn, workarounds
from keras_tailrace.src.specs import compute_output_spec
from keras_tailrace.src.tensors import device_scope
from keras_tailrace.src.variable import Variable

# Keras reads this only to move callbacks to another thread, which costs more than a small step does.
IS_THREAD_SAFE = False
SUPPORTS_COMPLEX_DTYPES = True
SUPPORTS_GRADIENT = True
SUPPORTS_RAGGED_TENSORS = True
SUPPORTS_SPARSE_TENSORS = True
distribution_lib = None

workarounds.adjust_core()
paths.check_schemes()

# These become names of `keras.src.backend`, where keras-hub looks for the two about masks as in Keras 3.15.
__all__ = [
    "IS_THREAD_SAFE",
    "SUPPORTS_COMPLEX_DTYPES",
    "SUPPORTS_GRADIENT",
    "SUPPORTS_RAGGED_TENSORS",
    "SUPPORTS_SPARSE_TENSORS",
    "Variable",
    "compute_output_spec",
    "device_scope",
    "distribution_lib",
    "get_keras_mask",
    "name_scope",
    "ops",
    "random",
    "rnn",
    "set_keras_mask",
]
