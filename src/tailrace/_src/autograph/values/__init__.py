"""Python values that depend on a tensor condition or loop. Start at `layouts.py`."""
