"""Prints the seconds that model.fit takes for 10 epochs of an MLP, on a table in memory."""

import sys
import time

import keras
import numpy as np
import psycopg

from bench.scripts.arrays import encoded, is_text, read_table

dsn, table, target = sys.argv[1:]
with psycopg.connect(dsn) as connection:
    columns, y = read_table(connection, table, target)
x = np.hstack([encoded(column) for column in columns], dtype="f")
last = keras.layers.Dense(1, "sigmoid" if is_text(y) else None)
model = keras.Sequential([*(keras.layers.Dense(64, "relu") for _ in range(2)), last])
model.compile("adam", "binary_crossentropy" if is_text(y) else "mse")
y = encoded(y)[:, -1]
began = time.perf_counter()
model.fit(x, y, epochs=10, verbose=0)
print(time.perf_counter() - began)
