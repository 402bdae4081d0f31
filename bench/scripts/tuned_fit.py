"""Binary COPY while Keras loads, arrays viewed in place, and many steps in each call."""

import os
import subprocess
import sys
import tempfile

dsn, table, steps = sys.argv[1:]
export = tempfile.TemporaryFile(dir="/dev/shm")  # noqa: SIM115
copy = f"COPY (SELECT y, x FROM {table}) TO STDOUT (FORMAT binary)"
psql = subprocess.Popen(["psql", "-Xq", dsn, "-c", copy], stdout=export)

# Keras would spend a second importing these, which a lean environment would not have.
unused = "tensorflow" if os.environ["KERAS_BACKEND"] == "jax" else "jax"
sys.modules.update(dict.fromkeys([unused, "sklearn"]))

import numpy as np  # noqa: E402
import psycopg  # noqa: E402

from bench.scripts.common import compiled_model, store  # noqa: E402

model = compiled_model("mlp", steps_per_execution=int(steps), jit_compile=True)
assert psql.wait() == 0
layout = np.dtype([("start", "V6"), ("y", ">i4"), ("header", "V24"), ("x", ">f4", (784, 2))])
rows = np.memmap(export, np.uint8, "r")[19:-2].view(layout)
x = np.multiply(rows["x"][:, :, 1], np.float32(1 / 255), dtype=np.float32)
y = rows["y"].astype(np.int32)
model.fit(x, y, epochs=5, verbose=0)
model.steps_per_execution = 1
print(model.evaluate(x, y, batch_size=4000, verbose=0))
with psycopg.connect(dsn) as connection:
    store(connection, model)
