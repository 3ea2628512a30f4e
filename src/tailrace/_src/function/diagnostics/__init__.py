"""Tells users what a function did and why. Start at `modes.py` or `explain/gather.py`."""
