"""`tailrace.export`, and what its formats share. Start at `model.py`."""
