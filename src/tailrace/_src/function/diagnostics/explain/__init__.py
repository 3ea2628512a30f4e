"""`Function.explain`: the time of each line and kernel. Start at `gather.py`."""
