"""Conversions and transcendental functions as vector code. Start at `vecmath.py`."""
