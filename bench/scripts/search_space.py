"""The configurations that both sides try."""

OPTIMIZERS = ["Adam", "RMSprop"]
RATES = [0.0003, 0.001, 0.003, 0.01]
BATCH_SIZES = [32, 64]
TUNER_SPACE = {
    "hidden": [[32], [128], [32, 32], [128, 128]],
    "dropout": [0.0, 0.2],
    "learning_rate": [1e-4, 3e-2, "log"],
    "batch_size": 256,
}


def adult_network(hidden, dropout=0.0):
    import keras  # here, so that a script can start other work first

    layers = []
    for units in hidden:
        layers += [keras.layers.Dense(units, "relu")]
        layers += [keras.layers.Dropout(dropout)] if dropout else []
    return keras.Sequential([*layers, keras.layers.Dense(1, "sigmoid")])
