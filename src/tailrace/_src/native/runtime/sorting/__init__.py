"""Sorting, as a quicksort on vectors of signed integers, and its relatives. Start at `rows.py`."""
