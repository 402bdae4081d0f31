"""keras.train, step by step: options, selection, examples, network, and the run itself."""
