"""What a new process loads. Heavy libraries must wait until they are needed."""

import subprocess
import sys

SCRIPT = """
import sys

import numpy as np
import tailrace as tf

def loaded():
    return [name for name in ("llvmlite", "ml_dtypes", "scipy") if name in sys.modules]

assert loaded() == [], loaded()
half = tf.function(lambda x, dtype: tf.cast(tf.nn.softmax(x), tf.float16) if dtype.is_floating else x)
assert half(tf.ones([2]), tf.bfloat16).numpy().tolist() == [0.5, 0.5]
assert tf.float32 != tf.bfloat16 == "bfloat16" and "ml_dtypes" not in loaded(), loaded()

import ml_dtypes

x = tf.constant([np.ones(2, ml_dtypes.bfloat16)])
assert x.dtype is tf.bfloat16 and (x + 1).numpy().dtype == ml_dtypes.bfloat16
half(tf.ones([2]), tf.bfloat16)
assert half.experimental_get_tracing_count() == 1
"""


def test_heavy_libraries_load_late():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
