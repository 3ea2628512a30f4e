"""Graph to graph: simplifying, pruning and vectorising. Start at `optimize.py`."""
