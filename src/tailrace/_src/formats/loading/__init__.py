"""`saved_model.load`."""
