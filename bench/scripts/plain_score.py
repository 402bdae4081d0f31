"""Fetches 20 columns with psycopg, calls Keras with its defaults, and writes the scores."""

import sys

import keras
import numpy as np
import psycopg

from bench.scripts.wide import COLUMNS

dsn, path = sys.argv[1:]
with psycopg.connect(dsn) as connection:
    rows = connection.execute(f"SELECT id, {', '.join(COLUMNS)} FROM wide").fetchall()
    scores = keras.saving.load_model(path).predict(np.array(rows, "f")[:, 1:], verbose=0)
    connection.execute("DROP TABLE IF EXISTS script_out")
    connection.execute("CREATE TABLE script_out (id int, class boolean, probability float8)")
    with connection.cursor().copy("COPY script_out FROM STDIN") as copy:
        for row, score in zip(rows, scores[:, 0].tolist(), strict=True):
            copy.write_row((row[0], score > 0.5, score))
