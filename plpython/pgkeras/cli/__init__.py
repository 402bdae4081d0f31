"""The `pgkeras` command."""
