"""A worker process for libraries that can crash or hang on a damaged file, and what runs in it."""
