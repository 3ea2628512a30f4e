"""Decoding and encoding pictures and sound. `codecs.py` has the primitives; the others call libraries."""
