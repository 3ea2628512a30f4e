"""`tf.sparse` and `tf.sets`, written over the three tensors of a `SparseTensor`. Start at `entries.py`."""
