"""`tf.saved_model.load`. Start at `load.py`."""
