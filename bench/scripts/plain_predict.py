"""Fetches with psycopg, calls Keras with its defaults, and writes the same rows as pgkeras."""

import sys

import numpy as np
import psycopg

from bench.scripts.common import compiled_model

dsn, table, kind = sys.argv[1:]
with psycopg.connect(dsn) as connection:
    model = compiled_model("mlp")
    stored = np.frombuffer(connection.execute("SELECT model_weights FROM model").fetchone()[0], "f")
    shapes = [array.shape for array in model.get_weights()]
    parts = np.split(stored, np.cumsum([np.prod(shape) for shape in shapes])[:-1])
    model.set_weights([part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)])

    rows = connection.execute(f"SELECT id, x FROM {table}").fetchall()
    scores = model.predict(np.array([row[1] for row in rows], np.float32) / 255, verbose=0)
    ranking = np.argsort(-scores)[:, : 1 if kind == "response" else None]
    connection.execute("DROP TABLE IF EXISTS script_out")
    connection.execute("CREATE TABLE script_out (id int, class_value text, prob float8, rank int)")
    with connection.cursor().copy("COPY script_out FROM STDIN") as copy:
        for row, classes, probabilities in zip(
            rows, ranking.tolist(), scores.tolist(), strict=True
        ):
            for rank, value in enumerate(classes, 1):
                copy.write_row((row[0], value, probabilities[value], rank))
