"""Runs a graph on other devices, through JAX. Start at `split.py`."""
