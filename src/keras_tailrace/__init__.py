"""The Keras 3 backend named "tailrace". Keras imports `keras_tailrace.src` by itself; see docs/keras.md."""
