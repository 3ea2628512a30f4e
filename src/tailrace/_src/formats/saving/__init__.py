"""`tf.saved_model.save`."""
