"""Answers to the names `tensorflow` and `keras`. Start at `importer.py`.

`tailrace run` puts `shim/` on the path, so that the first import of either name installs the importer.
"""
