"""Rewrites the parts of a Keras 2 config that Keras 3 reads differently, or not at all."""

from typing import Any

from pgkeras.model.allowlist import MODELS, RECURRENT_LAYERS

Config = dict[str, Any]

# Keras 3 changed this function's slope; the engine registers the old one under this name.
HARD_SIGMOID = "keras2_hard_sigmoid"
ACTIVATIONS = {
    "hard_sigmoid": {"class_name": "function", "config": HARD_SIGMOID, "module": "builtins"},
    "softmax_v2": "softmax",
}

_KERNEL = ("kernel_initializer", "kernel_regularizer", "kernel_constraint")
_DROPPED = {  # by the start of the class name
    "Conv1DTranspose": ("groups",),
    "Conv2DTranspose": ("groups",),
    "Conv3DTranspose": ("groups",),
    "DepthwiseConv": ("groups", *_KERNEL),
    "Embedding": ("input_length",),
    "MultiHeadAttention": ("query_shape", "key_shape", "value_shape", "softmax_robust_masking"),
    "SeparableConv": ("groups", *_KERNEL),
    "SpatialDropout": ("noise_shape", "trainable"),
}


def wrote(model: Config) -> bool:
    """Keras 2 states its version, and Keras 3 its modules. Hand-written JSON may do neither."""
    return str(model.get("keras_version", "")).startswith("2")


def upgrade_arguments(class_name: str, arguments: Config) -> Config:
    dropped = {"time_major", "implementation", "rng_type"}
    for start, keys in _DROPPED.items():
        if class_name.startswith(start):
            dropped.update(keys)
    upgraded = {key: value for key, value in arguments.items() if key not in dropped}
    axis = upgraded.get("axis")
    if class_name == "BatchNormalization" and isinstance(axis, list) and len(axis) == 1:
        upgraded["axis"] = axis[0]
    if class_name == "LeakyReLU" and "alpha" in upgraded:
        upgraded["negative_slope"] = upgraded.pop("alpha")
    return upgraded


def upgrade_helper_arguments(class_name: str, arguments: Config) -> Config:
    upgraded = {key: value for key, value in arguments.items() if key != "dtype"}
    if class_name == "VarianceScaling" and upgraded.get("distribution") == "normal":
        upgraded["distribution"] = "truncated_normal"
    return upgraded


def is_reference(value: object) -> bool:
    """Whether it is `[layer, call, output]`, perhaps with keyword arguments after them."""
    return (
        isinstance(value, list)
        and len(value) in (3, 4)
        and [type(part) for part in value[:3]] == [str, int, int]
    )


def upgrade_graph(model: Config) -> Config:
    """Turns the nested lists that wire a functional model into Keras 3's calls."""
    layers = model["layers"]
    if not any(isinstance(call, list) for layer in layers for call in layer["inbound_nodes"]):
        return model
    kinds = {layer["name"]: layer["class_name"] for layer in layers}
    # Keras 2 numbers the calls of a nested model from 1 if that model had inputs of its own.
    first_call: dict[str, int] = {}
    wiring = [model["output_layers"], [layer["inbound_nodes"] for layer in layers]]
    for name, call, *_ in _references(wiring):
        if kinds.get(name) in MODELS:
            first_call[name] = min(call, first_call.get(name, 1))

    def tensors(value: Any) -> Any:
        if is_reference(value):
            history = [value[0], value[1] - first_call.get(value[0], 0), value[2]]
            return {"class_name": "__keras_tensor__", "config": {"keras_history": history}}
        return _map(tensors, value)

    def call_of(class_name: str, inputs: Any) -> Config:
        keywords = tensors(next(iter(next(iter(_references(inputs)))[3:]), {}))
        first = tensors(inputs)
        if isinstance(first, list) and class_name in RECURRENT_LAYERS and len(first) > 1:
            first, keywords["initial_state"] = first[:1], first[1:]
        if isinstance(first, list) and len(first) == 1:
            first = first[0]
        return {"args": [first], "kwargs": keywords}

    def outputs(value: Any) -> Any:
        if not is_reference(value):
            return _map(outputs, value)
        # Here alone, Keras 3 still counts the calls of a nested functional model from 1.
        start = int(kinds.get(value[0]) in ("Functional", "Model"))
        return [value[0], value[1] - first_call.get(value[0], 0) + start, value[2]]

    return model | {
        "layers": [
            layer
            | {"inbound_nodes": [call_of(layer["class_name"], c) for c in layer["inbound_nodes"]]}
            for layer in layers
        ],
        "output_layers": outputs(model["output_layers"]),
    }


def _map(function: Any, value: Any) -> Any:
    if isinstance(value, list):
        return [function(item) for item in value]
    if isinstance(value, dict):
        return {key: function(item) for key, item in value.items()}
    return value


def _references(value: Any) -> list[list[Any]]:
    if is_reference(value):
        return [value, *_references(value[3:])]
    if isinstance(value, dict):
        value = list(value.values())
    return (
        [found for item in value for found in _references(item)] if isinstance(value, list) else []
    )
