"""Runs graphs through XLA. `devices`, `resident` and `split` can be imported without JAX."""
