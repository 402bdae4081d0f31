"""The baselines. Each runs as a process of its own."""
