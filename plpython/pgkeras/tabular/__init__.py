"""Pure logic between a table's columns and a network: encoders, targets, splits and metrics."""
