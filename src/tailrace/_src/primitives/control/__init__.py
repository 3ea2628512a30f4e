"""Branches, loops and effects. Start at `control_flow.py`."""
