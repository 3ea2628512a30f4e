"""Matrix products and convolutions. Start at `blocks.py`, which runs what `forms.py` describes."""
