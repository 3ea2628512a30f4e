"""Branches, loops and maps that are written with functions, and calls back into Python.

Start at `control_flow.py`.
"""
