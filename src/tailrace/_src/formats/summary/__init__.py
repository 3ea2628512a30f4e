"""`tf.summary`: event files for TensorBoard. Start at `records.py`."""
