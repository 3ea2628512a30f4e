"""The `tailrace` command. Start at `main.py`."""
