"""`tf.signal`. Start at `fourier.py`."""
