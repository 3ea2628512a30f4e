"""Types, tensors, graphs, and `apply`, the one dispatch point."""
