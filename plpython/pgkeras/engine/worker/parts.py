"""A network up to one of its layers."""

import json
from typing import Any

import keras

from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.model.shapes import EMBEDDING
from pgkeras.model.specs import Trunk


def up_to(model: Any, name: str) -> Any:
    """Unless a layer has that name, the embedding is what goes into the last one with weights."""
    layers = {layer.name: layer for layer in model.layers}
    weighted = [layer for layer in model.layers if layer.weights]
    if name in layers:
        outputs = layers[name]._inbound_nodes[-1].output_tensors
    elif name == EMBEDDING and len(weighted) > 1:
        outputs = weighted[-1]._inbound_nodes[-1].input_tensors
    else:
        raise PgKerasError(
            f'the model has no layer "{excerpt(name)}"',
            f"Its layers are {excerpt(', '.join(layers), 1000)}.",
            SqlState.NO_OBJECT,
        )
    inputs = model.inputs[0] if len(model.inputs) == 1 else model.inputs
    return keras.Model(inputs, outputs[0] if len(outputs) == 1 else outputs, name="base")


def trunk(model: Any, layer: str | None, frozen: int | None) -> Trunk:
    """`frozen` counts layers with weights from the input, or if negative leaves the last few."""
    part = up_to(model, layer or EMBEDDING)
    inner = [x for x in _leaves(part) if x.weights]
    part.trainable = True
    for at, each in enumerate(inner):
        # Statistics of a few new images would undo what the later layers rely on.
        is_norm = isinstance(each, keras.layers.BatchNormalization)
        each.trainable = not is_norm and at >= len(inner[:frozen])
    config = keras.saving.serialize_keras_object(part)
    return Trunk(json.dumps(config), part.get_weights(), len(part.outputs[0].shape) - 1)


def _leaves(model: Any) -> list[Any]:
    return [
        leaf
        for layer in model.layers
        for leaf in (_leaves(layer) if isinstance(layer, keras.Model) else [layer])
    ]
