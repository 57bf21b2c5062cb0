"""One module for each reconstructor, all behind one interface."""
