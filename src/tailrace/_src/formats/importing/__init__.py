"""TensorFlow's graph functions, applied as tailrace operations."""
