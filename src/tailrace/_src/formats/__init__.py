"""Every file that tailrace reads or writes, with a package for each format.

Start at `files.py`, through which they are written, and `trackable.py`, which finds the objects to save.
"""
