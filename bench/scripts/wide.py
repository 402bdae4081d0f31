"""The table of 20 columns, and the small network for it."""

COLUMNS = [f"c{number}" for number in range(1, 21)]
ROWS = 1_000_000


def compiled_model(**options):
    import keras  # here, so that a script can start other work first

    hidden = [keras.layers.Dense(64, "relu") for _ in range(2)]
    model = keras.Sequential([keras.Input([20]), *hidden, keras.layers.Dense(1, "sigmoid")])
    model.compile("adam", "binary_crossentropy", **options)
    return model


def split(x, y):
    """Standardised, with the last tenth held out."""
    cut = len(x) * 9 // 10
    x -= x[:cut].mean(axis=0)
    x /= x[:cut].std(axis=0)
    return x[:cut], y[:cut], (x[cut:], y[cut:])
