"""`tf.RaggedTensor` and `tf.ragged`, over flat values and row splits. Start at `partition.py`."""
