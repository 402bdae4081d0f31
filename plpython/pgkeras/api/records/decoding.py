"""keras.decode_records and keras.read_records: batches that SQL cuts into rows."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pgkeras.db import engine
from pgkeras.db.boundary import Batches, batch_function
from pgkeras.db.locations import caller_access
from pgkeras.engine.records_client import RecordsJob
from pgkeras.records.batch import Ragged, Records
from pgkeras.records.formats import parse_format, require_media
from pgkeras.records.places import parse_place
from pgkeras.records.stored import StoredSet


@batch_function
def decode_records(payload: bytes | None, content_type: str | None, options: str) -> Batches:
    chosen = parse_format(content_type, json.loads(options))
    require_media(chosen)
    return _batches(lambda job: job.decode(payload or b"", chosen))


@batch_function
def read_records(
    location: str | None, content_type: str | None, options: str, manifest: bool | None
) -> Batches:
    stored = StoredSet(location or "", manifest, parse_format(content_type, json.loads(options)))
    access = caller_access()
    access.require(parse_place(location))
    return _batches(lambda job: job.read(access, stored))


def _batches(
    start: Callable[[RecordsJob], Iterator[Records]],
) -> Batches:
    with engine.start_records_job() as job:
        before = 0
        for records in start(job):
            yield _packed(records, before)
            before += records.count


def _packed(records: Records, before: int) -> tuple[list[bytes], list[str | None]]:
    """As keras._records takes them."""
    label, labels = None, records.labels
    if isinstance(labels, np.ndarray) and labels.shape[1] == 1:
        label, labels = labels, None
    dense = records.features if isinstance(records.features, np.ndarray) else None
    features = records.features if isinstance(records.features, Ragged) else None
    values, label_sets = features.values if features else dense, _ragged(labels)
    has_gaps = values is not None and np.isnan(values.max(initial=0))
    facts = [before + 1, before + records.count, records.width or 0, has_gaps, bool(records.fields)]
    indices = None if features is None or features.indices is None else features.indices + 1
    parts: list[tuple[Any, str]] = [
        (facts, "i8"),
        (label, "f8"),
        (records.weights, "f8"),
        (records.qids, "i8"),
        (features and features.values, "f4"),
        (features and features.bounds, "i4"),
        (indices, "i4"),
        (label_sets and label_sets.values, "f8"),
        (label_sets and label_sets.bounds, "i4"),
        (dense, "f4"),
    ]
    numbers = [None if x is None else np.asarray(x, dtype).tobytes() for x, dtype in parts]
    return numbers, [*(records.fields or records.label_texts or ())]  # type: ignore[return-value]


def _ragged(rows: np.ndarray | Ragged | None) -> Ragged | None:
    if not isinstance(rows, np.ndarray):
        return rows
    return Ragged(np.arange(len(rows) + 1) * rows.shape[1], rows)
