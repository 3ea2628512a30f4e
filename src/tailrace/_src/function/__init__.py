"""`tf.function`: signatures, the trace cache, and calling compiled graphs."""
