"""`tf.distribute`: replicas in one process, and MPI ranks. Start at `strategy.py`."""
