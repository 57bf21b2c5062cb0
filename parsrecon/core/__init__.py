"""The physics and the maths, written once for NumPy and TensorFlow."""
