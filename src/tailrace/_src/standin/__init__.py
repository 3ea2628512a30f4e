"""Answers to the names `tensorflow` and `keras`. Start at `importer.py`."""
