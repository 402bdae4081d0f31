"""The functions of the `keras` schema."""
