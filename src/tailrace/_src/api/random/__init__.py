"""`tf.random` and the initializers. Start at `draws.py`; `seeds.py` says where keys come from."""
