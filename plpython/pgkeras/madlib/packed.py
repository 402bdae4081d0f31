"""Reads a packed table, through its summary, and hands its rows to the engine."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import IO

import numpy as np

from pgkeras.db import spi
from pgkeras.db.job_files import FOLDER
from pgkeras.db.names import column_name, input_name
from pgkeras.db.tables import empty_table, open_table
from pgkeras.engine.dataset import DatasetFiles
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.madlib.checks import require_fitting_inputs, require_fitting_labels
from pgkeras.madlib.encoding import read_encoding
from pgkeras.model.shapes import Shape
from pgkeras.model.specs import Layout, Objective, Signature

_PACK_FIRST = "Pack the data with training_preprocessor_dl or validation_preprocessor_dl."


class PackedTable:
    def __init__(self, typed: str | None, argument: str) -> None:
        self.table = table = open_table(input_name(typed, argument))
        self.encoding = read_encoding(table.companion("_summary", _PACK_FIRST), _PACK_FIRST)
        self._labels = [label.item for label in self.encoding.labels]
        self._items = self.encoding.features + self._labels
        data = [column_name(item) for item in self._items]
        shapes = [column_name(item, "_shape") for item in self._items]
        table.require_columns(data + shapes, _PACK_FIRST)
        for column in data:
            if (kind := table.column_type(column)).builtin != "bytea":
                raise PgKerasError(
                    f'column "{column}" of table {table} has type {kind.shown}, not bytea',
                    _PACK_FIRST,
                    SqlState.WRONG_TYPE,
                )
        self._data = [spi.quote(column) for column in data]
        self._shapes = [f"{spi.quote(column)}::pg_catalog.int4[]" for column in shapes]
        found, inputs = self._first_shapes(), len(self.encoding.features)
        self.layout = Layout(found[:inputs], found[inputs:])
        self.rows, self._slices = self._measure()

    def require_fit(self, model: Signature, objective: Objective) -> None:
        features = list(zip(self.encoding.features, self.layout.inputs, strict=True))
        require_fitting_inputs(model, features, self.table)
        labels = list(zip(self._labels, self.layout.targets, strict=True))
        require_fitting_labels(model, objective, labels, self.table)

    @contextmanager
    def unpacked(self) -> Iterator[DatasetFiles]:
        with DatasetFiles(FOLDER, self.layout) as dataset:
            for rows in spi.stream(self._buffer_query()):
                for position, file in enumerate(dataset.files):
                    self._copy(rows, position, file)
            if not dataset.files[0].tell():
                raise empty_table(self.table)
            yield dataset

    def _first_shapes(self) -> tuple[Shape, ...]:
        columns = ", ".join(f"{shape} AS s{at}" for at, shape in enumerate(self._shapes))
        shapes = spi.query(f"SELECT {columns} FROM {self.table.sql} LIMIT 1")[0].values()
        for item, shape in zip(self._items, shapes, strict=True):
            if not shape or not all(isinstance(size, int) and size > 0 for size in shape):
                raise self._damaged(item, "has an invalid shape", None)
        return tuple(tuple(shape[1:]) for shape in shapes)

    def _measure(self) -> tuple[int, int]:
        """The number of examples, and of the slices in which each buffer is to be read."""
        largest = ", ".join(f"keras._sliceable_bytes({column})" for column in self._data)
        row = spi.query(
            f"SELECT pg_catalog.sum(({self._shapes[0]})[1]) AS examples, "
            f"pg_catalog.max(GREATEST({largest})) AS size FROM {self.table.sql}"
        )[0]
        return row["examples"], max(1, (row["size"] or 0) // spi.CHUNK_BYTES)

    def _buffer_query(self) -> str:
        buffer_id = "buffer_id" if "buffer_id" in self.table.columns else "NULL::pg_catalog.int4"
        stored, sliced = [f"{buffer_id} AS id"], ["id"]
        shapes = (*self.layout.inputs, *self.layout.targets)
        for at, (data, shape) in enumerate(zip(self._data, self._shapes, strict=True)):
            expected = f"'{{{','.join(map(str, shapes[at]))}}}', {math.prod(shapes[at])}"
            size = f"keras._value_bytes({data}, {shape}, ({self._shapes[0]})[1], {expected})"
            stored += [f"{data} AS data{at}", f"{size} AS size{at}"]
            sliced += [f"keras._slice(data{at}, slice, {self._slices}) AS data{at}", f"size{at}"]
        # The sort moves only pointers to the buffers, because slicing comes after it.
        ordered = f"SELECT {', '.join(stored)} FROM {self.table.sql} ORDER BY 1"
        each = (
            f"SELECT *, pg_catalog.generate_series(1, {self._slices}) AS slice FROM ({ordered}) b"
        )
        return f"SELECT {', '.join(sliced)} FROM ({each}) s"

    def _copy(self, rows: Sequence[spi.Row], position: int, file: IO[bytes]) -> None:
        item, column = self._items[position], f"data{position}"
        is_label = position >= len(self.layout.inputs)
        for size, grouped in groupby(rows, itemgetter(f"size{position}")):
            run = list(grouped)
            if size != 4 and not (size == 2 and is_label):
                raise self._damaged(item, "does not match its shape", run[0]["id"])
            data = b"".join([row[column] for row in run])
            values = np.frombuffer(data, "<f4" if size == 4 else "<i2").astype("f", copy=False)
            if not np.isfinite(values).all():
                bad = next(r for r in run if not np.isfinite(np.frombuffer(r[column], "f")).all())
                raise self._damaged(item, "holds NaN or infinity", bad["id"])
            file.write(values.data)

    def _damaged(self, item: str, fault: str, buffer_id: int | None) -> PgKerasError:
        place = "a buffer" if buffer_id is None else f"buffer {buffer_id}"
        return PgKerasError(
            f'"{item}" {fault} in {place} of table {self.table}', _PACK_FIRST, SqlState.BAD_DATA
        )
