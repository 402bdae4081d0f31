"""Checks Keras JSON against the allow-list, by copying what is allowed into a new config.

Keras sees only the copy, in which every module and class name is ours.
"""

import json
import re
from typing import Any

from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.model import allowlist, keras2
from pgkeras.model.keras2 import Config
from pgkeras.model.shapes import Shape
from pgkeras.model.specs import Architecture, CustomCode

MAX_CHARACTERS = 16_000_000
MAX_LAYERS = 5_000
MAX_DEPTH = 64

_TO_JSON = "Pass the result of a Keras model's to_json()."
_SHAPE_KEYS = ("batch_shape", "batch_input_shape")
_LAYER_KEYS = ("layer", "backward_layer", "cell")
_LAYER_LIST_KEYS = ("layers", "cells")
_WORD = re.compile(r"[\w ,.>-]{0,200}")  # options and einsum equations; never a path or URL
_UNSUPPORTED_SWITCHES = {
    "stateful": "Rows are shuffled, so no state can carry from one batch to the next.",
    "time_major": "Put the row dimension first.",
    "sparse": "Arrays in tables are dense.",
    "ragged": "Pad the arrays to one shape.",
    "quantization_config": "Use the model from before it was quantized.",
}


def parse_architecture(
    text: str, custom: CustomCode | None = None, default_shape: Shape | None = None
) -> Architecture:
    """A sequential model that states no input shape takes the default one."""
    if len(text) > MAX_CHARACTERS:
        raise _too_large(f"is longer than {MAX_CHARACTERS} characters")
    try:
        model = json.loads(text)
    except RecursionError:
        raise _too_large(f"nests deeper than {MAX_DEPTH} levels") from None
    except ValueError as error:
        raise PgKerasError("the architecture is not JSON", _TO_JSON, detail=f"{error}.") from None
    _limit_depth(model)
    if not isinstance(model, dict) or not _layers_of(model):
        raise PgKerasError("cannot read a layer list from the architecture", _TO_JSON)
    try:
        return _Copier(keras2.wrote(model), custom or {}).architecture(model, default_shape)
    except (AttributeError, LookupError, StopIteration, TypeError) as error:
        raise PgKerasError(
            "the architecture is malformed",
            _TO_JSON,
            detail=f"A part is missing or of the wrong kind ({excerpt(repr(error))}).",
        ) from None


class _Copier:
    def __init__(self, from_keras2: bool, custom: CustomCode) -> None:
        self._custom = {name: code for name, code in custom.items() if code.is_layer}
        self._from_keras2 = from_keras2
        self._layer_count = 0
        self._kinds: set[str] = set()

    def architecture(self, model: Config, default_shape: Shape | None) -> Architecture:
        if model.get("class_name") not in allowlist.MODELS:
            raise _refused("model class", model.get("class_name"))
        copy = self._layer(model)
        config = copy["config"]
        if copy["class_name"] == "Sequential":
            if not config["layers"] or config["layers"][0]["class_name"] != "InputLayer":
                if default_shape is None:
                    raise _no_input_shape()
                config["layers"].insert(0, self._layer(_input_layer([None, *default_shape])))
            if len(config["layers"]) < 2:
                raise PgKerasError("cannot read an output width from the architecture", _TO_JSON)
            names = [config["layers"][-1]["config"].get("name", "output")]
        else:
            # Columns match by position, so nested and named inputs and outputs become lists.
            config["input_layers"] = [end for _, end in _ends(config["input_layers"])]
            outputs = _ends(config["output_layers"])
            config["output_layers"] = [end for _, end in outputs]
            names = [name for name, _ in outputs]
        custom = tuple(self._custom[kind] for kind in sorted(self._kinds & self._custom.keys()))
        return Architecture(json.dumps(copy), tuple(names), frozenset(self._kinds), custom=custom)

    def _layer(self, layer: Config) -> Config:
        self._layer_count += 1
        if self._layer_count > MAX_LAYERS:
            raise _too_large(f"has more than {MAX_LAYERS} layers")
        kind, module = layer["class_name"], layer.get("module") or "keras.layers"
        if kind in allowlist.MODELS:
            return self._sequential(layer) if kind == "Sequential" else self._functional(layer)
        self._kinds.add(kind)
        if kind in self._custom:
            arguments = self._arguments(kind, layer.get("config") or {})
            return _entry("custom", kind, arguments) | {"registered_name": kind}
        if module in allowlist.OPERATIONS and kind in allowlist.OPERATIONS[module]:
            return _entry(module, kind, self._arguments(kind, layer["config"]))
        if module in allowlist.OPERATIONS or kind not in allowlist.LAYERS:
            raise _refused("layer", kind)
        if not re.match(r"(tf_|tensorflow\.(python\.)?)?keras(\.|$)", module):
            raise _refused("layer", f"{module}.{kind}")  # a namesake would compute something else
        arguments = keras2.upgrade_arguments(kind, _supported(kind, layer.get("config") or {}))
        shape = _input_shape(layer)
        for key in (*_SHAPE_KEYS, "input_shape", "shape"):
            arguments.pop(key, None)
        if kind == "InputLayer":
            if shape is None:
                raise _no_input_shape()
            arguments = {key: arguments[key] for key in ("name", "dtype") if key in arguments}
            arguments["batch_shape"] = shape
        return _entry("keras.layers", kind, self._arguments(kind, arguments))

    def _sequential(self, model: Config) -> Config:
        layers = _layers_of(model)
        if layers[0]["class_name"] != "InputLayer" and (shape := _input_shape(model)):
            layers = [_input_layer(shape), *layers]
        config = _model_settings(model) | {"layers": [self._layer(layer) for layer in layers]}
        return _entry("keras", "Sequential", config)

    def _functional(self, model: Config) -> Config:
        graph = keras2.upgrade_graph(model["config"])
        config = _model_settings(model)
        config["layers"] = [self._node(layer) for layer in graph["layers"]]
        for key in ("input_layers", "output_layers"):
            config[key] = _renamed_ends(graph[key])
        return _entry("keras.src.models.functional", "Functional", config)

    def _node(self, layer: Config) -> Config:
        copy = self._layer(layer)
        copy["name"] = copy["config"]["name"] = _name(layer["name"])
        copy["inbound_nodes"] = [
            {"args": _plain(call["args"]), "kwargs": _plain(call["kwargs"])}
            for call in layer["inbound_nodes"]
        ]
        return copy

    def _arguments(self, kind: str, arguments: Config) -> Config:
        return {_word(key): self._argument(kind, key, value) for key, value in arguments.items()}

    def _argument(self, kind: str, key: str, value: Any) -> Any:
        ending = key.rpartition("_")[2]
        if key == "class_name":  # the arguments would pass for an object
            raise _refused("object", value)
        if value is None:
            return None
        if key == "name":
            return _name(value)
        if key in _LAYER_KEYS:
            return self._layer(value)
        if key in _LAYER_LIST_KEYS:
            return [self._layer(layer) for layer in value]
        if ending == "activation":
            return self._activation(value)
        if ending == "dtype":
            return _dtype(value)
        if key == "activity_regularizer":
            self._kinds.add("ActivityRegularization")
        if ending in allowlist.HELPERS:
            return _helper(ending, value)
        if key in ("vocabulary", "idf_weights") and isinstance(value, str):  # Keras would open it
            raise _refused(f"file name in {kind}", value)
        return _plain(value)

    def _activation(self, value: Any) -> Any:
        if isinstance(value, dict) and value["class_name"] != "function":
            return self._layer(value)
        name = value["config"] if isinstance(value, dict) else value
        if self._from_keras2 and name in keras2.ACTIVATIONS:
            return keras2.ACTIVATIONS[name]
        if name not in allowlist.ACTIVATIONS:
            raise _refused("activation", name)
        return name


def _layers_of(model: Config) -> list[Config]:
    config = model.get("config")
    layers = config.get("layers") if isinstance(config, dict) else config
    return layers if isinstance(layers, list) else []


def _input_layer(batch_shape: list[int | None]) -> Config:
    return {"class_name": "InputLayer", "config": {"batch_shape": batch_shape}}


def _input_shape(layer: Config) -> list[int | None] | None:
    """The shape that a layer or a sequential model states for its input, for any batch size."""
    config = layer.get("config")
    shapes = []
    if layer["class_name"] in allowlist.MODELS:
        shapes.append(_input_shape(_layers_of(layer)[0]))
    if isinstance(config, dict):
        shapes += [config.get(key) for key in (*_SHAPE_KEYS, "build_input_shape")]
        shapes += [[None, *config[key]] for key in ("input_shape", "shape") if config.get(key)]
    return next(([None, *shape[1:]] for shape in shapes if shape), None)


def _model_settings(model: Config) -> Config:
    config = model["config"] if isinstance(model["config"], dict) else {}
    settings: Config = {"name": _name(config["name"])} if config.get("name") else {}
    # Only False is passed on: setting True on a model would thaw its frozen layers.
    return settings | ({"trainable": False} if config.get("trainable") is False else {})


def _supported(kind: str, arguments: Config) -> Config:
    for key, hint in _UNSUPPORTED_SWITCHES.items():
        if arguments.get(key):
            raise PgKerasError(
                f'{kind} with "{key}" is not supported', hint, SqlState.NOT_SUPPORTED
            )
    return arguments


def _helper(role: str, value: Any) -> Config:
    """An initializer, regularizer or constraint."""
    spelling, arguments = (
        (value, {}) if isinstance(value, str) else (value["class_name"], value["config"])
    )
    wanted = spelling.lower().replace("_", "").removesuffix("initializer")
    kind = next((name for name in allowlist.HELPERS[role] if name.lower() == wanted), None)
    if kind is None:
        raise _refused(role, spelling)
    return _entry(f"keras.{role}s", kind, _plain(keras2.upgrade_helper_arguments(kind, arguments)))


def _dtype(value: Any) -> str:
    name = value["config"]["name"] if isinstance(value, dict) else value
    if name not in allowlist.DTYPES:
        raise _refused("dtype", name)
    return str(name)


def _plain(value: Any) -> Any:
    """Numbers, words and containers of them, and the few tagged values that calls hold."""
    if isinstance(value, str):
        return _word(value)
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if not isinstance(value, dict):
        return value
    if "class_name" not in value:
        return {_word(key): _plain(item) for key, item in value.items()}
    tag = value["class_name"]
    if tag == "__tuple__":
        return _plain(value["items"] if "items" in value else value["config"]["value"])
    config = value["config"]
    if tag == "__keras_tensor__":
        history = _renamed_ends(config["keras_history"])
        config = {"shape": [], "dtype": "float32", "keras_history": history}  # only a pointer
    elif tag in ("__numpy__", "__tensor__"):
        config = {"value": _plain(config["value"]), "dtype": _dtype(config["dtype"])}
    elif tag == "__slice__":
        config = {key: _plain(config[key]) for key in ("start", "stop", "step")}
    elif tag == "__ellipsis__":
        config = {}
    else:
        raise _refused("object", tag)
    return {"class_name": tag, "config": config}


def _word(text: str) -> str:
    if not _WORD.fullmatch(text):
        raise _refused("text", text)
    return text


def _name(name: str) -> str:
    """Keras 2 allowed slashes in names, and TensorFlow takes few other marks."""
    return re.sub(r"[^A-Za-z0-9_.-]|^[_-]", lambda mark: f"x{ord(mark[0]):x}", name)


def _renamed_ends(ends: Any) -> Any:
    if keras2.is_reference(ends):
        return [_name(ends[0]), ends[1], ends[2]]
    if isinstance(ends, dict):
        return {_name(key): _renamed_ends(end) for key, end in ends.items()}
    if not isinstance(ends, list):
        raise TypeError(f"{ends!r} names no layer")
    return [_renamed_ends(end) for end in ends]


def _ends(ends: Any, name: str | None = None) -> list[tuple[str, list[Any]]]:
    """A model's inputs or outputs in written order, each under its key or its layer's name."""
    if keras2.is_reference(ends):
        return [(name or ends[0], ends)]
    named = ends.items() if isinstance(ends, dict) else ((None, end) for end in ends)
    return [found for key, end in named for found in _ends(end, key)]


def _entry(module: str, kind: str, config: Config) -> Config:
    return {"module": module, "class_name": kind, "config": config, "registered_name": None}


def _limit_depth(value: object) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
    if level:
        raise _too_large(f"nests deeper than {MAX_DEPTH} levels")


def _refused(role: str, name: object) -> PgKerasError:
    return PgKerasError(
        f'{role} "{excerpt(name)}" is not allowed in an architecture',
        "Use Keras's own layers or installed ones, without embedded code, paths or URLs.",
        SqlState.NOT_SUPPORTED,
    )


def _too_large(how: str) -> PgKerasError:
    return PgKerasError(f"the architecture {how}", "Use a smaller model.", SqlState.OVER_LIMIT)


def _no_input_shape() -> PgKerasError:
    return PgKerasError(
        "cannot read an input shape from the architecture", "Start the model with keras.Input."
    )
