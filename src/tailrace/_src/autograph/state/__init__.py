"""What one trace knows of Python's objects: their ages, writes and aliases. Start at `tracing.py`."""
