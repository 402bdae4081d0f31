"""JSON and JSON Lines: rows with features, or plain objects."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np
import orjson

from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.records.batch import OutColumn, Outgoing, Records, malformed
from pgkeras.records.codecs.lines import MAX_LINE_BYTES, chunks
from pgkeras.records.codecs.tensors import Fault, Gatherer
from pgkeras.records.formats import Format

_BATCH_ROWS = 2048
_AS_DOCUMENT = 'Write {"instances": [row, ...]}. For a row in each line, use application/jsonlines.'


def decode_lines(file: IO[bytes], chosen: Format) -> Iterator[Records]:
    rows = Gatherer(chosen)
    for first, chunk in chunks(file, chosen.charset):
        lines = ((n, line) for n, line in enumerate(chunk.split(b"\n"), first) if line.strip())
        yield from _records(((n, _loaded(line, n)) for n, line in lines), "line", rows, chosen)


def decode_document(file: IO[bytes], chosen: Format) -> Iterator[Records]:
    text = bytearray()
    for _, chunk in chunks(file, chosen.charset):
        text += chunk
        if len(text) > MAX_LINE_BYTES:
            raise PgKerasError(
                f"the JSON document has over {MAX_LINE_BYTES} bytes",
                "Use application/jsonlines, which has no such limit.",
                SqlState.OVER_LIMIT,
            )
    if not text or text.isspace():
        return
    document = _loaded(text, 1, _AS_DOCUMENT)
    lists = list(document.values()) if isinstance(document, dict) else []
    if len(lists) != 1 or not isinstance(lists[0], list):
        raise malformed("it is no object with one list", "line 1", _AS_DOCUMENT)
    yield from _records(enumerate(lists[0], 1), "instance", Gatherer(chosen), chosen)


@contextmanager
def writing_lines(file: IO[bytes], chosen: Format) -> Iterator[Callable[[Outgoing], None]]:
    def write(batch: Outgoing) -> None:
        file.write(b"\n".join(_dumped(batch, chosen)) + b"\n")

    yield write


@contextmanager
def writing_document(file: IO[bytes], chosen: Format) -> Iterator[Callable[[Outgoing], None]]:
    separator = b""

    def write(batch: Outgoing) -> None:
        nonlocal separator
        file.write(separator + b",\n".join(_dumped(batch, chosen)))
        separator = b",\n"

    file.write(b'{"instances": [')
    yield write
    file.write(b"]}")


def _loaded(text: bytes | bytearray, line: int, hint: str = "Give one JSON value a line.") -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        place = f"line {line + error.lineno - 1}, column {error.colno}"
        raise malformed(f"invalid JSON ({error.msg})", place, hint) from None


def _records(
    numbered: Iterable[tuple[int, Any]], unit: str, rows: Gatherer, chosen: Format
) -> Iterator[Records]:
    objects: list[str] = []
    for number, row in numbered:
        tensor = None if chosen.as_fields and isinstance(row, dict) else _features(row)
        if len(rows) and (tensor is None or len(rows) >= _BATCH_ROWS):
            yield rows.take()
        if objects and (tensor is not None or len(objects) >= _BATCH_ROWS):
            yield Records(len(objects), fields=objects)
            objects = []
        try:
            if tensor is not None:
                label = _label(row) if chosen.label_size and isinstance(row, dict) else None
                keys, shape = (_integers(tensor.get(name, [])) for name in ("keys", "shape"))
                rows.add(_numbers(tensor.get("values", [])), keys, shape, label)
            elif isinstance(row, dict):
                objects.append(orjson.dumps(row).decode())
            else:
                raise Fault(f"{excerpt(row)} is no object or array")
        except (Fault, orjson.JSONEncodeError) as fault:
            raise malformed(str(fault), f"{unit} {number}") from None
    if len(rows) or objects:
        yield rows.take() if len(rows) else Records(len(objects), fields=objects)


def _features(row: Any) -> dict[str, Any] | None:
    match row:
        case {"data": {"features": dict(tensor)}} | {"features": {"values": _} as tensor}:
            return tensor
        case {"features": list(values)} | {"data": {"features": list(values)}} | list(values):
            return {"values": values}
    return None


def _label(row: dict[str, Any]) -> np.ndarray | str | None:
    if "label" not in row or isinstance(row["label"], str):
        return row.get("label")
    return _numbers(row["label"] if isinstance(row["label"], list) else [row["label"]])


def _numbers(values: Any) -> np.ndarray:
    try:
        if isinstance(values, list):
            return np.array(values, np.float64).ravel()
    except (ValueError, TypeError):
        pass
    raise Fault(f"{excerpt(values)} is no array of numbers")


def _integers(values: Any) -> list[int]:
    if not (isinstance(values, list) and all(type(x) is int and x >= 0 for x in values)):
        raise Fault(f"keys and shape must be arrays of integers from 0, not {excerpt(values)}")
    return values


def _dumped(batch: Outgoing, chosen: Format) -> Iterator[bytes]:
    """Rows with texts among their features can only be plain objects."""

    def cells(column: OutColumn) -> Any:
        values = batch.values(column)
        if isinstance(values, list):
            return values
        return np.ascontiguousarray(values) if column.is_array else values[:, 0]

    if chosen.as_fields or any(isinstance(column.slots, int) for column in batch.features):
        parts = {column.name: cells(column) for column in (*batch.labels, *batch.features)}
    else:
        parts = {"label": cells(batch.labels[0])} if len(batch.labels) == 1 else {}
        if len(batch.labels) > 1:
            parts["label"] = np.ascontiguousarray(batch.matrix(batch.labels))
        matrix = np.ascontiguousarray(batch.matrix(batch.features))
        parts |= {"data": map(_sparse, matrix)} if chosen.sparse else {"features": matrix}
    for row in zip(*parts.values(), strict=True):
        yield orjson.dumps(dict(zip(parts, row, strict=True)), option=orjson.OPT_SERIALIZE_NUMPY)


def _sparse(row: np.ndarray) -> dict[str, Any]:
    keys = np.flatnonzero(row)
    return {"features": {"keys": keys, "values": row[keys], "shape": [len(row)]}}
