"""The library that computes. Each module offers the same few names, and all else is Keras."""

from importlib import import_module
from typing import TYPE_CHECKING

import keras

if TYPE_CHECKING:
    from pgkeras.engine.worker import on_tensorflow as backend
else:
    backend = import_module(f"pgkeras.engine.worker.on_{keras.backend.backend()}")

__all__ = ["backend"]
