"""Compiles a graph to machine code."""
