"""A rule for each kind of step, which writes its part of the driver. Start at `launches.py`."""
