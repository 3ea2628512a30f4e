"""`tf.saved_model.save`. Start at `save.py`."""
