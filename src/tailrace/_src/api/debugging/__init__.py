"""`tf.debugging` and `tf.print`. Start at `assertions.py`."""
