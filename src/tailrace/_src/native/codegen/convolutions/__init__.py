"""The routines around the products of some convolutions. `lower/convolutions.py` says when each runs."""
