"""What libraries take from `tensorflow.python`, `compat.v1` and `raw_ops`. Start at `names.py`.

These are thin adapters over the public API. They exist only while tailrace stands in for TensorFlow.
"""
