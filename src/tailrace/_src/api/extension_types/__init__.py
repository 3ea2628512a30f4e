"""`tf.experimental.ExtensionType`. Start at `classes.py`."""
