"""`tf.image`. Start at `geometry.py`, which has the checks that the others share."""
