"""Binary COPY while Keras loads, arrays viewed in place, and many steps in each call."""

import sys

from bench.scripts.common import compiled_model, start_export, store

dsn, table, steps = sys.argv[1:]
exported = start_export(dsn, f"SELECT y, x FROM {table}")

import psycopg  # noqa: E402

from bench.scripts.arrays import exported_images  # noqa: E402

model = compiled_model("mlp", steps_per_execution=int(steps), jit_compile=True)
x, y = exported_images(exported)
model.fit(x, y, epochs=5, verbose=0)
model.steps_per_execution = 1
print(model.evaluate(x, y, batch_size=4000, verbose=0))
with psycopg.connect(dsn) as connection:
    store(connection, model)
