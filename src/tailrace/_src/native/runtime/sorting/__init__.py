"""Sorting, as a quicksort on vectors of signed integers. Start at `rows.py`."""
