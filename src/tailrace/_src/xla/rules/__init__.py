"""Each primitive in JAX's operations. Start at `elementwise.py`."""
