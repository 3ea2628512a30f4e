"""Measures the steps of a plan, for `explain`. Start at `counters.py`."""
