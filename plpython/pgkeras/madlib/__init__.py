"""Apache MADlib's deep-learning functions: tables in, tables out."""
