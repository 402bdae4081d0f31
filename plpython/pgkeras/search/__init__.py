"""Many trials on one read of the rows: which to run, and running them side by side."""
