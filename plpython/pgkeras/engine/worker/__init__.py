"""The only code that imports Keras and TensorFlow."""
