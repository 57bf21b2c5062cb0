"""The arithmetic of proved bounds."""
