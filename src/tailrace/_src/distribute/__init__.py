"""`tf.distribute`: data-parallel training, over MPI ranks or the logical devices of one process."""
