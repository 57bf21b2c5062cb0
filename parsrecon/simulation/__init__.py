"""Masks, phantoms, coils and noise, and undersampling with them."""
