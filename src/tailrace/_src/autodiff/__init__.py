"""Reverse-mode differentiation of what tapes record, and of branches and loops. Start at `backprop.py`."""
