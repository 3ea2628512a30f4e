"""Primitives of neural networks. Start at `softmax.py`."""
