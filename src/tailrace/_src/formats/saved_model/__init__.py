"""SavedModels. Start at `write/save.py` or `read/load.py`."""
