"""Files that other programs read and write: SavedModel, checkpoints, event files, ONNX and C."""
