"""Times pgkeras beside its alternatives. Run with `make bench`."""
