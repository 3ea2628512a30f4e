"""Graph to graph: simplifying, decomposing, pruning and vectorising. Start at `optimize.py`."""
