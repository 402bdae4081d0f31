"""Fetches PNG files, decodes them, and trains pgkeras's network for as many epochs."""

import io
import sys

import keras
import numpy as np
import psycopg
from PIL import Image

dsn, path, epochs, batch_size = sys.argv[1:]
with psycopg.connect(dsn) as connection:
    rows = connection.execute("SELECT image, label FROM pictures").fetchall()
x = np.array([np.asarray(Image.open(io.BytesIO(image))) for image, _ in rows], "f")[..., None]
y = np.array([label for _, label in rows])
model = keras.models.clone_model(keras.saving.load_model(path))
model.compile(keras.optimizers.AdamW(3e-3, 0.05, use_ema=True), "sparse_categorical_crossentropy")
model.fit((x - x.mean()) / x.std(), y, int(batch_size), int(epochs), 0, validation_split=0.1)
model.save(path.replace(".keras", "-plain.keras"))
