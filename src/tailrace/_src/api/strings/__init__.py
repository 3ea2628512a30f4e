"""`tf.strings`. Start at `text.py`."""
