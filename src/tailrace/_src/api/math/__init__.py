"""`tf.math` and `tf.bitwise`. Start at `arithmetic.py`."""
