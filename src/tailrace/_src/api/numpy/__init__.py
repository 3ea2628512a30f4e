"""`tf.experimental.numpy`. Start at `promotion`, which has the rules for mixing dtypes.

The Keras backend calls these functions too, with tensors that it has promoted by Keras's rules.
"""
