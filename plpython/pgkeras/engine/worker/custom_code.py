"""Loads the layers, losses and metrics that a superuser has stored."""

import hashlib
import inspect
import linecache
import sys
from functools import lru_cache
from types import ModuleType
from typing import Any

import dill
import keras
from keras.src.losses.losses import LossFunctionWrapper

from pgkeras.errors import PgKerasError, excerpt
from pgkeras.model.specs import Architecture, Custom

may_unpickle = False  # true in a worker that serves one role alone

_KINDS = (keras.layers.Layer, keras.losses.Loss, keras.metrics.Metric)


def load(custom: Custom) -> Any:
    if isinstance(custom.code, str):
        return getattr(_module(custom.code), custom.name)
    assert may_unpickle
    _restore_keras2_backend()
    try:
        function = dill.loads(custom.code)
    except Exception as error:  # a pickle can raise anything
        function = error
    if not callable(function):
        raise PgKerasError(
            f'cannot unpickle "{custom.name}" as a function',
            f"Pickle it with dill, on Python {sys.version_info.major}.{sys.version_info.minor}.",
            detail=f"It gave {excerpt(repr(function), 500)}.",
        )
    return function


def custom_objects(architecture: Architecture) -> dict[str, Any]:
    return {layer.name: load(layer) for layer in architecture.custom}


def loss(custom: Custom) -> Any:
    function = _instance(custom)
    if isinstance(function, keras.losses.Loss):
        return function
    return LossFunctionWrapper(function, name="custom")


def metric(custom: Custom) -> Any:
    function = _instance(custom)
    if isinstance(function, keras.metrics.Metric):
        return function
    return keras.metrics.MeanMetricWrapper(lambda truth, output: function(truth, output), "custom")


def offered_names(source: str) -> dict[str, bool]:
    """Those in `__all__`, or else the module's own public functions and subclasses of Keras's."""
    module = _module(source)
    own = [
        name
        for name, value in vars(module).items()
        if getattr(value, "__module__", None) == module.__name__ and not name.startswith("_")
    ]
    values = {name: getattr(module, name, None) for name in getattr(module, "__all__", own)}
    return {
        name: inspect.isclass(value) and issubclass(value, keras.layers.Layer)
        for name, value in values.items()
        if (issubclass(value, _KINDS) if inspect.isclass(value) else callable(value))
    }


def _instance(custom: Custom) -> Any:
    found = load(custom)
    return found() if inspect.isclass(found) else found


@lru_cache(16)
def _module(source: str) -> ModuleType:
    module = ModuleType(f"custom_{hashlib.sha256(source.encode()).hexdigest()[:12]}")
    path = f"<{module.__name__}>"
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, path, "exec"), vars(module))
    except BaseException as error:
        raise PgKerasError(
            "the module of custom code does not load",
            "Mend its source, or install what it imports beside pgkeras.",
            detail=f"{type(error).__name__}: {excerpt(error, 500)}.",
        ) from None
    return module


def _restore_keras2_backend() -> None:
    """MADlib's manual writes functions with K.square and the like, which Keras 3 has moved."""
    from keras._tf_keras.keras import backend

    for name in set(dir(backend)) - set(dir(keras.backend)):
        setattr(keras.backend, name, getattr(backend, name))
