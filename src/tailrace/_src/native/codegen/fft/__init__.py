"""Fourier transforms. Start at `groups.py`."""
