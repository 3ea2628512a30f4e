"""The operations that graphs are made of, one record each. Start at `math/elementwise.py`."""
