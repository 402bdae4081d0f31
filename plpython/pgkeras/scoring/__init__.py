"""Scores rows with a stored version, and says what its answers depend on."""
