"""The SageMaker SDK's reader and writers, without the rest of it, which would look for AWS."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import numpy as np

_package, _utilities = ModuleType("sagemaker"), ModuleType("sagemaker.utils")
_package.__path__ = find_spec("sagemaker").submodule_search_locations
_utilities.DeferredError = None
sys.modules.update({"sagemaker": _package, "sagemaker.utils": _utilities})
sdk = import_module("sagemaker.serializer_utils")


def read_dense(file):
    """The features and the labels of float32 records."""
    records = sdk.read_records(file)
    return [
        np.array([np.asarray(side["values"].float32_tensor.values, "f") for side in sides])
        for sides in ([r.features for r in records], [r.label for r in records])
    ]
