"""Binary COPY while Keras loads, arrays viewed in place, and many steps in each call."""

import sys

from bench.scripts.common import compiled_model, start_export, store

dsn, table, steps = sys.argv[1:]
exported = start_export(dsn, f"SELECT y, x FROM {table}")

import numpy as np  # noqa: E402
import psycopg  # noqa: E402

model = compiled_model("mlp", steps_per_execution=int(steps), jit_compile=True)
rows = exported(
    np.dtype([("start", "V6"), ("y", ">i4"), ("header", "V24"), ("x", ">f4", (784, 2))])
)
x = np.multiply(rows["x"][:, :, 1], np.float32(1 / 255), dtype=np.float32)
y = rows["y"].astype(np.int32)
model.fit(x, y, epochs=5, verbose=0)
model.steps_per_execution = 1
print(model.evaluate(x, y, batch_size=4000, verbose=0))
with psycopg.connect(dsn) as connection:
    store(connection, model)
