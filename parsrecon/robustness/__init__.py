"""How much a reconstructor amplifies an error, as found by search."""
