"""Every file that tailrace reads or writes, with a package for each format.

Start at `trackable.py`, which finds the objects to save. All write through `core/files.py`.
"""
