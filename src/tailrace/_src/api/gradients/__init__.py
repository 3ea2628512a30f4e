"""The ways to ask for a derivative, or to give one. Start at `tape.py`."""
