"""The processes that run Keras beside the server, and the client that calls them."""
