"""Arrays as files store them, and their way into stacks of slices."""
