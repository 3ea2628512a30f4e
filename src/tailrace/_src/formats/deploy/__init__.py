"""Exports that run without Python."""
