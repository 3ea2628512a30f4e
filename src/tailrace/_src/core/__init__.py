"""Types, tensors, graphs and the one dispatch point. Start at `dispatch.py`."""
