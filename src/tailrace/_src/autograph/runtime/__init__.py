"""What converted code calls while it is traced. Start at `namespace.py`, which lists it all."""
