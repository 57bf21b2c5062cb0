"""Runs over files: what each reads and writes, what its outputs record, and resuming it."""
