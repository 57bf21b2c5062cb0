"""Siemens raw data ("twix"): its bytes, its protocol, and the table of its readouts."""
