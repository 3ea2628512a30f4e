"""`tf.summary`: event files for TensorBoard. Start at `kinds.py`, and follow it to `records.py`."""
