"""The functions of `tf.io` that parse records. Start at `parsing.py`."""
