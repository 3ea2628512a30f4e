"""Turns a graph into a plan, with a rule for each primitive. Start at `program.py`."""
