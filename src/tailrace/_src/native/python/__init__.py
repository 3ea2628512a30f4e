"""Where native code meets Python's objects, in both directions. Start at `entry.py`."""
