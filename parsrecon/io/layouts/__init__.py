"""What the arrays in a file mean: one module for each way of laying out a scan."""
