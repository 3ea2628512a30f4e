"""Turns Python's control flow on tensors into that of a graph. Start at `conversion.py`."""
