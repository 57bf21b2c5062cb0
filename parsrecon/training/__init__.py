"""Training: the data, the examples drawn from it, the step and the loop."""
