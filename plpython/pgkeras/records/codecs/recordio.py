"""RecordIO-protobuf. Dense records of one width differ only in their numbers, so runs of them are
read and written as a matrix."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import IO, Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from pgkeras.errors import PgKerasError, SqlState
from pgkeras.records.batch import Outgoing, Ragged, Records
from pgkeras.records.codecs.framing import MAGIC, FrameReader, frame
from pgkeras.records.codecs.record_message import VALUES, Record
from pgkeras.records.codecs.tensors import Fault, Gatherer
from pgkeras.records.formats import Format

_BATCH_BYTES = 1 << 20
_LEAST_RUN = 8
# In a template, an integer is a varint of one byte.
_STORED: dict[str, np.dtype[Any]] = {
    "float32": np.dtype("<f4"),
    "float64": np.dtype("<f8"),
    "int32": np.dtype("i1"),
}


class _Tensor(NamedTuple):
    kind: str
    size: int


class _Template(NamedTuple):
    frame: np.ndarray  # whose numbers are all 0
    spans: list[slice]  # of the features, and of the label
    checked: np.ndarray  # the bytes of which a frame must match some bits
    bits: np.ndarray


def decode(file: IO[bytes], chosen: Format) -> Iterator[Records]:
    frames, rows, batch_start, next_try = FrameReader(file), Gatherer(chosen), 0, 0
    while parts := frames.parts():
        try:
            record = _parsed(parts)
            tensors = [_tensor(record.features, "features"), _tensor(record.label, "label")]
            if tensors[0] is None:
                raise Fault('it has no features["values"]')
            label = _label(*tensors[1]) if tensors[1] and chosen.label_size else None
            kind, features = tensors[0]
            rows.add(np.array(features.values, kind), features.keys[:], features.shape[:], label)
        except Fault as fault:
            raise frames.refuse(fault) from None
        if frames.offset >= next_try and not features.shape:
            layout = tuple(_Tensor(kind, len(t.values)) for kind, t in filter(None, tensors))
            for run in _runs(frames, rows, layout, label is not None):
                yield from [rows.take(), run] if len(rows) else [run]
            next_try = frames.offset + _BATCH_BYTES // 16
        if len(rows) and frames.offset - batch_start > _BATCH_BYTES:
            batch_start = frames.offset
            yield rows.take()
    if len(rows):
        yield rows.take()


@contextmanager
def writing(file: IO[bytes], chosen: Format) -> Iterator[Callable[[Outgoing], None]]:
    kind = chosen.value_type

    def write(batch: Outgoing) -> None:
        sides = [_as(kind, batch.matrix(side)) for side in (batch.features, batch.labels) if side]
        if chosen.sparse or kind == "int32":
            file.write(b"".join(_one_by_one(kind, chosen.sparse, *sides)))
            return
        template = _template(tuple(_Tensor(kind, side.shape[1]) for side in sides))
        frames = np.tile(template.frame, (batch.count, 1))
        for span, side in zip(template.spans, sides, strict=True):
            frames[:, span].view(_STORED[kind])[...] = side
        file.write(frames.reshape(-1).data)

    yield write


def _parsed(parts: list[bytes]) -> Any:
    """dmlc cuts a record where it holds the magic number, and drops that. ML-IO cuts anywhere."""
    may_be_dmlc = len(parts) > 1 and not any(len(part) % 4 for part in parts[:-1])
    for joint in [MAGIC, b""] if may_be_dmlc else [b""]:
        with suppress(DecodeError):
            return Record.FromString(joint.join(parts))
    raise Fault("its payload is no protobuf Record")


def _tensor(side: Any, name: str) -> tuple[str, Any] | None:
    if VALUES not in side or not (kind := side[VALUES].WhichOneof("kind")):
        return None
    if kind == "bytes":
        raise Fault(f'{name}["values"] holds bytes, not numbers')
    return kind, getattr(side[VALUES], kind)


def _label(kind: str, tensor: Any) -> np.ndarray | None:
    values = np.array(tensor.values, kind)
    if not (tensor.keys or tensor.shape):
        return values if len(values) else None
    rows = Gatherer(Format(None, is_request=True))
    rows.add(values, tensor.keys[:], tensor.shape[:], None)
    label = rows.take()
    if not isinstance(label.features, Ragged):
        return values
    if not label.width or label.width > _BATCH_BYTES // 256:
        raise Fault(f"its sparse label has {label.width} values")
    dense: np.ndarray = label.features.dense(label.width)[0]
    return dense


def _runs(
    frames: FrameReader, rows: Gatherer, layout: tuple[_Tensor, ...], keeps_labels: bool
) -> Iterator[Records]:
    """Of the records that follow, as long as they have this layout."""
    if not all(tensor.size for tensor in layout):
        return
    template = _template(layout)
    expected = template.frame[template.checked]
    while len(ahead := frames.ahead(len(template.frame))):
        differs = ((ahead[:, template.checked] & template.bits) != expected).any(axis=1)
        run = ahead[: differs.argmax() if differs.any() else None]
        if len(run) < min(_LEAST_RUN, len(ahead)):
            return
        pairs = zip(template.spans, layout, strict=True)
        features, *labels = (run[:, span].view(_STORED[tensor.kind]) for span, tensor in pairs)
        try:
            records = Records(len(run), layout[0].size, rows.narrowed(features))
        except Fault:
            return  # to be met again in its record
        records.labels = labels[0].astype(np.float64) if keeps_labels else None
        frames.skip(run)
        yield records


@lru_cache(4)
def _template(layout: tuple[_Tensor, ...]) -> _Template:
    def framed(marked: int | None) -> np.ndarray:
        record = Record()
        for at, (side, (kind, size)) in enumerate(
            zip((record.features, record.label), layout, strict=False)
        ):
            filling = bytes([at == marked]) * (size * _STORED[kind].itemsize)
            getattr(side[VALUES], kind).values.extend(
                np.frombuffer(filling, _STORED[kind]).tolist()
            )
        return np.frombuffer(frame(record.SerializeToString()), np.uint8)

    blank, spans = framed(None), []
    bits = np.full(len(blank), 0xFF, np.uint8)
    for at, tensor in enumerate(layout):
        start = int((framed(at) != blank).argmax())
        spans.append(slice(start, start + tensor.size * _STORED[tensor.kind].itemsize))
        bits[spans[-1]] = 0x80 * (tensor.kind == "int32")
    return _Template(blank, spans, np.flatnonzero(bits), bits[bits > 0])


def _as(kind: str, values: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        converted = values.astype(kind, copy=False)
    if converted is not values:
        lost = converted != values if kind == "int32" else np.isinf(converted) & np.isfinite(values)
        if lost.any():
            raise PgKerasError(
                f"{str(values[lost][0]).replace('nan', 'NULL')} cannot be written as {kind}",
                "Give value_type => 'float64'.",
                SqlState.BAD_DATA,
            )
    return converted


def _one_by_one(
    kind: str, is_sparse: bool, features: np.ndarray, labels: np.ndarray | None = None
) -> Iterator[bytes]:
    for at, row in enumerate(features):
        record = Record()
        tensor = getattr(record.features[VALUES], kind)
        if is_sparse:
            tensor.keys.extend((keys := row.nonzero()[0]).tolist())
            tensor.shape.append(len(row))
            row = row[keys]
        tensor.values.extend(row.tolist())
        if labels is not None:
            getattr(record.label[VALUES], kind).values.extend(labels[at].tolist())
        yield frame(record.SerializeToString())
