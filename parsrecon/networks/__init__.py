"""Each architecture once: its layers over plain weights, and its proved bound."""
