"""Spells primitives as TensorFlow's operations. Start at `export.py`."""
