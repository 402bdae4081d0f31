"""Public data from installed packages, and a runner for the guides that use it."""
