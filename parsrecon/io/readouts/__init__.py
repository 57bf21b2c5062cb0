"""Sorting a scanner's list of readouts into k-space, whatever file they came from."""
