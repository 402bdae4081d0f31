"""Fetches with psycopg and calls Keras with its defaults."""

import sys

import numpy as np
import psycopg

from bench.scripts.common import compiled_model, store

dsn, table = sys.argv[1:]
with psycopg.connect(dsn) as connection:
    rows = connection.execute(f"SELECT x, y FROM {table}").fetchall()
    x = np.array([row[0] for row in rows], np.float32) / 255
    y = np.array([row[1] for row in rows])
    model = compiled_model("mlp")
    model.fit(x, y, epochs=5, verbose=0)
    print(model.evaluate(x, y, verbose=0))
    store(connection, model)
