"""What is estimated about the coils: their maps, noise whitening and compression."""
