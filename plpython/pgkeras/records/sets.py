"""Reads several files as one set of records, with one width and one kind of label."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgkeras.errors import PgKerasError, SqlState
from pgkeras.records import codecs
from pgkeras.records.batch import Ragged, Records, malformed
from pgkeras.records.codecs import libsvm
from pgkeras.records.formats import MAX_DENSE_WIDTH, Format, Media

_BATCH_VALUES = 1 << 18
_MOST_KEPT_BYTES = 128 << 20  # of LIBSVM rows, which are else read a second time


class Input(NamedTuple):
    name: str  # empty for a payload
    open: Callable[[], io.BufferedReader]
    format: Format


class Indexing:
    """The base and width of all LIBSVM files of a set, as far as they have been seen."""

    def __init__(self, formats: Sequence[Format]) -> None:
        self._base = next((f.index_base for f in formats if f.index_base is not None), None)
        self._width = next((f.width for f in formats if f.width), None)
        self._least, self._most = 1, 0
        self.is_stated = self._base is not None and self._width is not None

    def see(self, records: Records) -> None:
        if records.lines is not None and isinstance(records.features, Ragged):
            indices = records.features.indices
            assert indices is not None
            self._least = int(indices.min(initial=self._least))
            self._most = int(indices.max(initial=self._most))

    @property
    def base(self) -> int:
        return self._least if self._base is None else self._base

    @property
    def width(self) -> int:
        return self._width or max(1, self._most + 1 - self.base)


def decoded(inputs: Sequence[Input]) -> Iterator[tuple[Input, Records]]:
    """As the codecs give them."""
    for source in inputs:
        with _naming(source), source.open() as file:
            for records in codecs.decode(file, source.format):
                yield source, records


def read_set(inputs: Sequence[Input]) -> Iterator[Records]:
    """In small batches, dense or sparse as the format asks."""
    chosen, stream = inputs[0].format, decoded(inputs)
    indexing, first = Indexing([chosen]), None
    if not indexing.is_stated and any(source.format.media is Media.LIBSVM for source in inputs):
        stream = _surveyed(inputs, indexing)
    for source, records in stream:
        with _naming(source):
            if source.format.media is Media.LIBSVM:
                records = libsvm.placed(records, indexing.base, indexing.width)
            if records.width:
                first = first or replace(records, width=chosen.width or records.width)
                _require_alike(records, first)
            yield from _shaped(records, chosen.sparse)


def _surveyed(inputs: Sequence[Input], indexing: Indexing) -> Iterator[tuple[Input, Records]]:
    kept, size = list[tuple[Input, Records]](), 0
    for source, records in decoded(inputs):
        indexing.see(records)
        kept.append((source, records))
        parts = records.features if isinstance(records.features, Ragged) else [records.features]
        size += sum(part.nbytes for part in parts if part is not None) or _MOST_KEPT_BYTES
        if size > _MOST_KEPT_BYTES:
            kept.clear()
    return iter(kept) if size <= _MOST_KEPT_BYTES else decoded(inputs)


def _require_alike(records: Records, first: Records) -> None:
    for ours, theirs in (
        (f"{records.width} features", f"{first.width} features"),
        (records.label_kind, first.label_kind),
    ):
        if ours != theirs:
            hint = "All files of a set, and all requests to a model, need the same columns."
            raise malformed(f"the records have {ours}, not {theirs}", "line or record 1", hint)


def _shaped(records: Records, sparse: bool) -> Iterator[Records]:
    if sparse and isinstance(records.features, np.ndarray):
        records = replace(records, features=Ragged.without_zeros(records.features))
    if sparse or not isinstance(records.features, Ragged):
        yield records
        return
    assert records.width
    if records.width > MAX_DENSE_WIDTH:
        raise PgKerasError(
            f"a record has {records.width} features, and the limit is {MAX_DENSE_WIDTH}",
            "Give sparse => true.",
            SqlState.OVER_LIMIT,
        )
    for part in records.parts(_BATCH_VALUES // records.width + 1):
        assert isinstance(part.features, Ragged)
        yield replace(part, features=part.features.dense(records.width))


@contextmanager
def _naming(source: Input) -> Iterator[None]:
    try:
        try:
            yield
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise malformed(str(error), "in the gzip stream", "Compress the file again.") from None
    except PgKerasError as error:
        if source.name not in error.message:
            raise PgKerasError(f"{source.name}, {error}", error.hint, error.sqlstate) from None
        raise
