"""`tf.train.Checkpoint` and its manager. Start at `checkpoint.py`. The files themselves are in `bundle/`."""
