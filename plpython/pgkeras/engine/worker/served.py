"""Scores with the stored models that a backend does not run itself, and keeps the recent ones."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import keras
import numpy as np

from pgkeras.engine.worker.allowance import THREADS
from pgkeras.engine.worker.backend import backend
from pgkeras.engine.worker.network import Network, call
from pgkeras.engine.worker.onnx_files import answer_names, fixed_batch_size
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.model.onnx_session import OnnxSession
from pgkeras.model.shapes import Floats
from pgkeras.model.specs import Servable

Scorer = Callable[[Sequence[Floats], str | None], list[Floats]]

_KEPT = 4
_recent: OrderedDict[str, Scorer] = OrderedDict()


def score(
    digest: str, model: Servable | None, inputs: Sequence[Floats], layer: str | None
) -> list[Floats] | None:
    """None asks for the model."""
    if model:
        _recent[digest] = _onnx_scorer(model.graph) if model.graph else _keras_scorer(model)
    if digest not in _recent:
        return None
    _recent.move_to_end(digest)
    if len(_recent) > _KEPT:
        _recent.popitem(last=False)
    return _recent[digest](inputs, layer)


def _onnx_scorer(graph: bytes) -> Scorer:
    session = OnnxSession(graph, THREADS)
    names, fixed = answer_names(session), fixed_batch_size(session)

    def run(inputs: Sequence[Floats], _: str | None) -> list[Floats]:
        if not fixed:
            return session.run(inputs, names)
        rows = len(inputs[0])
        parts = [
            session.run(
                [np.resize(x[at : at + fixed], (fixed, *x.shape[1:])) for x in inputs], names
            )
            for at in range(0, rows, fixed)
        ]
        return [np.concatenate(output)[:rows] for output in zip(*parts, strict=True)]

    return run


def _keras_scorer(model: Servable) -> Scorer:
    assert model.architecture
    network = Network(model.architecture, 0)
    network.set_weights(model.weights)

    @cache
    def up_to(name: str) -> Any:
        plain = network.plain_copy()  # a rewrite may have moved work between layers
        layers = {layer.name: layer for layer in plain.layers}
        if name not in layers:
            raise PgKerasError(
                f'the model has no layer "{excerpt(name)}"',
                f"Its layers are {excerpt(', '.join(layers), 1000)}.",
                SqlState.NO_OBJECT,
            )
        part = keras.Model(plain.inputs, layers[name]._inbound_nodes[-1].output_tensors)
        return backend.compiled(partial(call, part), [network.signature.inputs], part.variables)

    def run(inputs: Sequence[Floats], layer: str | None) -> list[Floats]:
        if layer is None:
            return network.predict(inputs)
        return [np.asarray(y, np.float32) for y in up_to(layer)(list(inputs))]

    return run
