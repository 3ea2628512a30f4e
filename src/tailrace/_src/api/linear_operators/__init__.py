"""`tf.linalg.LinearOperator` and its family: matrices that are kept as their structure. Start at `base`."""
