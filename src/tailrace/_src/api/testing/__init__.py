"""`tf.test`: what users' own test suites are written with. Start at `case`."""
