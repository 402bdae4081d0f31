import os
import subprocess
import sys
import tempfile

from bench.models import MODELS


def compiled_model(name, **options):
    import keras  # here, so that a script can start other work first

    model = keras.models.model_from_json(MODELS[name].json)
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"], **options)
    return model


def start_export(dsn, select):
    """Starts a binary COPY. The function that it returns waits, and views the rows in place."""
    file = tempfile.TemporaryFile(dir="/dev/shm")  # noqa: SIM115
    copy = f"COPY ({select}) TO STDOUT (FORMAT binary)"
    psql = subprocess.Popen(["psql", "-Xq", dsn, "-c", copy], stdout=file)
    # Keras would spend a second importing these, which a lean environment would not have.
    unused = "tensorflow" if os.environ["KERAS_BACKEND"] == "jax" else "jax"
    sys.modules.update(dict.fromkeys([unused, "sklearn"]))

    def rows(layout):
        import numpy as np

        assert psql.wait() == 0
        return np.memmap(file, np.uint8, "r")[19:-2].view(layout)

    return rows


def store(connection, model):
    weights = b"".join(array.tobytes() for array in model.get_weights())
    connection.execute("CREATE TABLE IF NOT EXISTS script_models (weights bytea)")
    connection.execute("INSERT INTO script_models VALUES (%s)", [weights])


def read_table(connection, table, target):
    """The columns but id and the target, as lists, and then the target's."""
    cursor = connection.execute(f"SELECT * FROM {table}")
    names = [column.name for column in cursor.description]
    columns = dict(zip(names, zip(*cursor.fetchall(), strict=True), strict=True))
    return [columns[name] for name in names if name not in ("id", target)], columns[target]


def is_text(column):
    return any(isinstance(value, str) for value in column)
