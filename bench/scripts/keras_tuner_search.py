"""Prints the seconds that KerasTuner's Hyperband takes on Adult, and its best validation loss."""

import sys
import tempfile
import time

import keras
import keras_tuner
import psycopg

from bench.scripts.arrays import encoded_adult
from bench.scripts.search_space import TUNER_SPACE, adult_network


def build(hp):
    hidden = TUNER_SPACE["hidden"][hp.Choice("hidden", list(range(len(TUNER_SPACE["hidden"]))))]
    model = adult_network(hidden, hp.Choice("dropout", TUNER_SPACE["dropout"]))
    low, high, sampling = TUNER_SPACE["learning_rate"]
    optimizer = keras.optimizers.Adam(hp.Float("learning_rate", low, high, sampling=sampling))
    model.build((None, x.shape[1]))
    model.compile(optimizer, "binary_crossentropy", steps_per_execution=125)
    return model


dsn, seed = sys.argv[1], int(sys.argv[2])
keras.utils.set_random_seed(seed)
with psycopg.connect(dsn) as connection, tempfile.TemporaryDirectory() as folder:
    (x, y), held = encoded_adult(connection)
    began = time.perf_counter()
    tuner = keras_tuner.Hyperband(build, "val_loss", max_epochs=9, seed=seed, directory=folder)
    options = {"batch_size": TUNER_SPACE["batch_size"], "validation_batch_size": len(held[0])}
    tuner.search(x, y, validation_data=held, verbose=0, **options)
    print(time.perf_counter() - began, tuner.oracle.get_best_trials()[0].score)
