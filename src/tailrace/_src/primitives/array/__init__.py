"""Primitives that move, pick and collect elements. Start at `indexing.py`."""
