from bench.models import MODELS


def compiled_model(name, **options):
    import keras  # here, so that a script can start other work first

    model = keras.models.model_from_json(MODELS[name].json)
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"], **options)
    return model


def store(connection, model):
    weights = b"".join(array.tobytes() for array in model.get_weights())
    connection.execute("CREATE TABLE IF NOT EXISTS script_models (weights bytea)")
    connection.execute("INSERT INTO script_models VALUES (%s)", [weights])
