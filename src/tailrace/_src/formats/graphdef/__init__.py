"""Graphs in TensorFlow's operations. Start at `write/export.py` or `read/library.py`."""
