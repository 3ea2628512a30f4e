"""Compiles a graph to machine code for this processor. Start at `pipeline.py`."""
