"""The networks that are timed, as Keras JSON, so that both sides build the same ones."""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Model:
    shape: tuple[int, ...]
    batch_size: int
    hidden: tuple[tuple[str, dict], ...]

    @property
    def json(self):
        layers = [
            ("InputLayer", {"batch_shape": [None, *self.shape]}),
            *self.hidden,
            ("Dense", {"units": 10, "activation": "softmax"}),
        ]
        config = {"layers": [{"class_name": kind, "config": config} for kind, config in layers]}
        return json.dumps({"module": "keras", "class_name": "Sequential", "config": config})


def _dense(units):
    return "Dense", {"units": units, "activation": "relu"}


def _convolution(filters):
    layer = "Conv2D", {"filters": filters, "kernel_size": 3, "activation": "relu"}
    return layer, ("MaxPooling2D", {})


MODELS = {
    "small": Model((32,), 32, (_dense(64), _dense(64))),
    "mlp": Model((784,), 32, (_dense(128),)),
    "cnn": Model(
        (28, 28, 1), 64, (*_convolution(16), *_convolution(32), ("Flatten", {}), _dense(64))
    ),
    "lstm": Model((28, 28), 32, (("LSTM", {"units": 32}),)),
}
