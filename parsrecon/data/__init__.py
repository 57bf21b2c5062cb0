"""The scan, its preparation, and the measurement that a method is given."""
