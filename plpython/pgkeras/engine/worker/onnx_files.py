"""Checks an uploaded ONNX model: standard operators alone, and nothing outside its own bytes."""

from typing import Any

import onnx

from pgkeras.engine.worker.allowance import MODEL_BYTES
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.model.onnx_session import OnnxSession
from pgkeras.model.shapes import FreeShape
from pgkeras.model.specs import Imported, Servable, Signature

_STANDARD_DOMAINS = ("", "ai.onnx", "ai.onnx.ml")
_FLOATS = ("tensor(float)", "tensor(double)", "tensor(float16)")
_NUMBERS = (*_FLOATS, "tensor(int32)", "tensor(int64)", "tensor(uint8)")
_VALUES_PER_EXAMPLE = 10_000  # a guess at the activations, which only sizes batches


def read_onnx(data: bytes) -> Imported:
    try:
        model = onnx.load_model_from_string(data)
    except Exception:  # protobuf's
        model = None
    if model is None or not model.graph.node:
        raise PgKerasError(
            "the file is no .keras, .h5 or ONNX model",
            "Give the bytes of a saved model. JSON goes in architecture, beside its weights.",
            SqlState.BAD_DATA,
        )
    if len(data) > MODEL_BYTES:
        raise PgKerasError(
            f"the model has {len(data)} bytes, and the limit is {MODEL_BYTES}",
            "Use a smaller model, or ask an administrator to raise model_size.",
            SqlState.OVER_LIMIT,
        )
    _check(model)
    try:
        session = OnnxSession(data)
    except Exception as error:
        raise PgKerasError(
            "ONNX Runtime cannot load the model",
            "Export it with standard operators and numeric inputs.",
            detail=excerpt(error, 1000),
        ) from None
    names = answer_names(session)
    if not names or any(x.type not in _NUMBERS or not x.shape for x in session.inputs):
        raise PgKerasError(
            "the model must take batches of numbers, and give floating-point tensors",
            "For scikit-learn's converter, set the option zipmap to False.",
            SqlState.NOT_SUPPORTED,
        )
    inputs = tuple(map(_shape, session.inputs))
    outputs = tuple(_shape(y) for y in session.outputs if y.name in names)
    weights = sum(onnx.numpy_helper.to_array(tensor).size for tensor in model.graph.initializer)
    return Imported(Servable(data), Signature(inputs, outputs, weights, _VALUES_PER_EXAMPLE))


def answer_names(session: OnnxSession) -> list[str]:
    """A classifier may give its label beside its probabilities."""
    return [output.name for output in session.outputs if output.type in _FLOATS]


def fixed_batch_size(session: OnnxSession) -> int | None:
    size = session.inputs[0].shape[0]
    return size if isinstance(size, int) else None


def _shape(end: Any) -> FreeShape:
    return tuple(size if isinstance(size, int) else None for size in end.shape[1:])


def _check(message: Any) -> None:
    """Visits every part, since graphs and tensors can lie in attributes and functions."""
    if isinstance(message, onnx.TensorProto):
        if message.external_data or message.data_location == onnx.TensorProto.EXTERNAL:
            raise _refused("external data")
        return
    if isinstance(message, onnx.NodeProto) and message.domain not in _STANDARD_DOMAINS:
        raise _refused(f'operator "{excerpt(message.domain)}.{excerpt(message.op_type)}"')
    for field, value in message.ListFields():
        if field.message_type:
            for part in [value] if hasattr(value, "ListFields") else value:
                _check(part)


def _refused(what: str) -> PgKerasError:
    return PgKerasError(
        f"{what} is not allowed in an ONNX model",
        "Export one file, with standard operators alone.",
        SqlState.NOT_SUPPORTED,
    )
