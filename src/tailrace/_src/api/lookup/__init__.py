"""`tf.lookup`. Start at `tables.py`."""
