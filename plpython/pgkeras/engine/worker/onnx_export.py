"""Converts a network to ONNX, by way of TensorFlow."""

import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from pgkeras.engine.worker.network import call
from pgkeras.engine.worker.rewrites import lower_einsums
from pgkeras.model.onnx_session import OnnxSession
from pgkeras.model.shapes import Floats

_OPSET = 17
_MAX_WEIGHTS = 100_000_000  # conversion holds several copies
_TOLERANCE = 1e-5  # relative, for values above 1


def checked_onnx_graph(
    plain_model: Callable[[], Any], sample: Sequence[Floats], expected: list[Floats], weights: int
) -> bytes | None:
    if weights > _MAX_WEIGHTS:
        return None
    try:
        graph = _convert(plain_model())
        session = OnnxSession(graph)
        # One row as well, in case the batch size was built into the graph.
        found = session.run(sample) + session.run([x[:1] for x in sample])
    except Exception:  # the converter has no error class of its own
        traceback.print_exc()
        return None
    agree = all(
        ours.shape == keras.shape
        and (abs(ours - keras) <= _TOLERANCE * np.maximum(1, abs(keras))).all()
        for ours, keras in zip(found, expected + [y[:1] for y in expected], strict=True)
    )
    return graph if agree else None


def _convert(model: Any) -> bytes:
    lower_einsums(model)

    def forward(*inputs: Any) -> list[Any]:
        cast = [tf.cast(x, end.dtype) for x, end in zip(inputs, model.inputs, strict=True)]
        return [tf.cast(y, tf.float32) for y in call(model, cast)]

    specs = [
        tf.TensorSpec(end.shape, tf.float32, f"input_{at}") for at, end in enumerate(model.inputs)
    ]
    converted, _ = tf2onnx.convert.from_function(
        tf.function(forward, autograph=False), specs, opset=_OPSET
    )
    _replace_erfc(converted.graph)
    return bytes(converted.SerializeToString())


def _replace_erfc(graph: Any) -> None:
    """GELU uses it, and ONNX has only Erf."""
    for at in reversed(range(len(graph.node))):
        node = graph.node[at]
        if node.op_type == "Erfc":
            result, erf, one = node.output[0], f"{node.name}/erf", f"{node.name}/one"
            node.op_type, node.output[0] = "Erf", erf
            graph.initializer.append(onnx.numpy_helper.from_array(np.array(1, np.float32), one))
            graph.node.insert(at + 1, onnx.helper.make_node("Sub", [one, erf], [result]))
