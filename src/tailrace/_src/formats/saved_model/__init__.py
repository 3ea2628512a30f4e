"""SavedModels. Start at `write/save.py` or `read/load.py`. The files beside those two serve both."""
