"""Fetches with psycopg and calls Keras with its defaults."""

import sys

import psycopg

from bench.scripts.arrays import fetched_images
from bench.scripts.common import compiled_model, store

dsn, table = sys.argv[1:]
with psycopg.connect(dsn) as connection:
    x, y = fetched_images(connection, table)
    model = compiled_model("mlp")
    model.fit(x, y, epochs=5, verbose=0)
    print(model.evaluate(x, y, verbose=0))
    store(connection, model)
