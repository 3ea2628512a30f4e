"""`tf.nn`. Start at `layers.py`; convolution and pooling take their arguments through `windows.py`."""
