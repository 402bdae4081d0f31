"""The only code that imports Ray. It runs in a driver on this server, and in an agent on each node.

The driver holds all state, and an agent passes each call to an ordinary engine on its own node.
So Ray can restart an agent elsewhere, and repeat its calls.
"""
