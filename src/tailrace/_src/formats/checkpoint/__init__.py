"""TensorFlow's checkpoints. Start at `checkpoint.py`."""
