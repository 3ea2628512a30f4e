"""Graphs as object files with a C header."""
