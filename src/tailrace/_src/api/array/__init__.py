"""Making tensors and rearranging their elements. Start at `creation.py`."""
