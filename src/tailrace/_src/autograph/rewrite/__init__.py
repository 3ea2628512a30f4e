"""Rewrites a function's syntax tree so that it calls the runtime. Start at `pipeline.py`."""
