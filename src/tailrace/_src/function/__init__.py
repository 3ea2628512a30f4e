"""`tf.function`: signatures, the cache of traces, and concrete functions. Start at `polymorphic.py`."""
