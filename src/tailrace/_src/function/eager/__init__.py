"""Compiled kernels for large eager operations. Start at `kernels.py`."""
