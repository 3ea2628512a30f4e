"""Exports a graph as an object file with a C header. Start at `folder.py`."""
