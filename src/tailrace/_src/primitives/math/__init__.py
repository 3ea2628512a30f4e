"""Arithmetic, reductions, transforms and random numbers. Start at `elementwise.py`."""
