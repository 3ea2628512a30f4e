"""The files in which checkpoints and SavedModels keep their arrays. Start at `bundle.py`."""
