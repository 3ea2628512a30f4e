"""The second IR: expressions, buffers and steps. Start at `plan.py`."""
