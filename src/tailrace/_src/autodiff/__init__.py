"""Tapes, reverse and forward differentiation, and batching."""
