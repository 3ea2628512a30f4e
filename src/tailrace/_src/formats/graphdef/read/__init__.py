"""Applies TensorFlow's operations by way of our own functions. Start at `library.py`."""
