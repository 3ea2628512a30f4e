"""Lookup tables. `entries.py` holds their contents, and `tables.py` has the primitives."""
