"""Factorisations and solvers, as routines of the library. Start at `routines.py`."""
