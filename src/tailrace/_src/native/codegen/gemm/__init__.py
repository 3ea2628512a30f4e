"""Matrix products and convolutions. Start at `blocks.py`."""
