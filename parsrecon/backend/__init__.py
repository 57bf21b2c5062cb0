"""The array primitives on NumPy and TensorFlow, and the threads that they run on."""
