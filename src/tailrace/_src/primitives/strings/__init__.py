"""Primitives on strings. Start at `string_ops.py`."""
