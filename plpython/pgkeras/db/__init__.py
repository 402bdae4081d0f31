"""All access to the server, from inside a backend and as the caller."""
