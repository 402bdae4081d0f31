"""Fetches 20 columns with psycopg and calls Keras with its defaults."""

import sys

import numpy as np
import psycopg

from bench.scripts.common import store
from bench.scripts.wide import COLUMNS, compiled_model, split

with psycopg.connect(sys.argv[1]) as connection:
    rows = np.array(connection.execute(f"SELECT y, {', '.join(COLUMNS)} FROM wide").fetchall(), "f")
    x, y, held = split(rows[:, 1:], rows[:, 0])
    model = compiled_model()
    model.fit(x, y, batch_size=256, epochs=3, validation_data=held, verbose=0)
    store(connection, model)
