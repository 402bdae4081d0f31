"""Loads the rows once, and loops over model.fit: with Keras's defaults if `steps` is 0."""

import sys
from itertools import product

from bench.models import MODELS
from bench.scripts import common
from bench.scripts.search_space import BATCH_SIZES, OPTIMIZERS, RATES, adult_network

dsn, table, steps = sys.argv[1], sys.argv[2], int(sys.argv[3])
if steps and table != "adult":
    exported = common.start_export(dsn, f"SELECT y, x FROM {table}")
elif steps:
    common.spare_imports()

import keras  # noqa: E402
import psycopg  # noqa: E402

from bench.scripts import arrays  # noqa: E402

options = {"steps_per_execution": steps, "jit_compile": True} if steps else {}
evaluation_batch = 4000 if steps else None
with psycopg.connect(dsn) as connection:
    if table == "adult":
        (x, y), held = arrays.encoded_adult(connection)
    else:
        x, y = (
            arrays.exported_images(exported) if steps else arrays.fetched_images(connection, table)
        )
    for name, size, rate in product(OPTIMIZERS, BATCH_SIZES, RATES):
        optimizer = getattr(keras.optimizers, name)(rate)
        rows = len(x) // size * size if steps else None  # a short batch would be compiled apart
        fit = {"x": x[:rows], "y": y[:rows], "batch_size": size, "epochs": 5, "verbose": 0}
        if table == "adult":
            model = adult_network([64, 64])
            model.compile(optimizer, "binary_crossentropy", **options)
            model.fit(
                **fit, validation_data=held, validation_batch_size=len(held[0]) if steps else None
            )
        else:
            model = keras.models.model_from_json(MODELS["mlp"].json)
            model.compile(optimizer, "sparse_categorical_crossentropy", **options)
            model.fit(**fit)
            model.steps_per_execution = 1
            model.evaluate(x, y, batch_size=evaluation_batch, verbose=0)
        common.store(connection, model)
