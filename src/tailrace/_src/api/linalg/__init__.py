"""`tf.linalg` and `tf.einsum`. Start at `products.py`."""
