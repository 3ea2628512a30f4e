"""Checks on each call the Python values that a trace has read. Start at `guards.py`."""
