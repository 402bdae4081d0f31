"""Reads a packed table, through its summary, and hands its rows to the engine."""

import math
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter

import numpy as np

from pgkeras.db import spi
from pgkeras.db.cache import Loading, Purpose, read_through_cache
from pgkeras.db.engine import SITE
from pgkeras.db.machines import ALL_SEGMENTS, Machines, open_machines
from pgkeras.db.names import column_name, input_name
from pgkeras.db.tables import empty_table, open_table
from pgkeras.engine.lease import Lease
from pgkeras.engine.ledger import Group
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.madlib.checks import require_fitting_inputs, require_fitting_labels
from pgkeras.madlib.encoding import read_encoding
from pgkeras.model.shapes import Floats, Shape
from pgkeras.model.specs import Layout, Objective, Signature
from pgkeras.model.store import Dataset, RowWriter

_PACK_FIRST = "Pack the data with training_preprocessor_dl or validation_preprocessor_dl."


class PackedTable:
    def __init__(self, typed: str | None, argument: str) -> None:
        self.table = table = open_table(input_name(typed, argument))
        self._summary = table.companion("_summary", _PACK_FIRST)
        self.encoding = read_encoding(self._summary, _PACK_FIRST)
        self._labels = [label.item for label in self.encoding.labels]
        self._items = self.encoding.features + self._labels
        self._columns = data = [column_name(item) for item in self._items]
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
        examples = f"SELECT pg_catalog.sum(({self._shapes[0]})[1]) FROM {table.sql}"
        self.rows: int = spi.scalar(examples)

    def machines(self, use_gpus: bool | None, searches: bool = False) -> Machines:
        """Those that it was packed for."""
        rules = None
        if SITE.limits.cluster and "distribution_rules" in self._summary.columns:
            rules = self._summary.only_row("distribution_rules::pg_catalog.text AS rules")["rules"]
        return open_machines(rules or ALL_SEGMENTS, use_gpus, searches)

    def require_fit(self, model: Signature, objective: Objective) -> None:
        features = list(zip(self.encoding.features, self.layout.inputs, strict=True))
        require_fitting_inputs(model, features, self.table)
        labels = list(zip(self._labels, self.layout.targets, strict=True))
        require_fitting_labels(model, objective, labels, self.table)

    def load(self, lease: Lease, purpose: Purpose = Purpose.USE) -> Dataset:
        new = Group((self._buffer_query(0),), tuple(self._columns), Dataset(self.layout))

        def read(loading: Loading) -> Group:
            cached = (group for group in loading.groups if group.columns == new.columns)
            return loading.complete(next(cached, new), self._unpack)

        group = read_through_cache(lease, self.table, list(self.table.columns), read, purpose)
        if not group.total_rows:
            raise empty_table(self.table)
        return Dataset(self.layout, group.store.parts)

    def _unpack(self, writer: RowWriter) -> bytes:
        for rows in spi.stream(self._buffer_query(writer.count)):
            writer.append(*(self._values(rows, at) for at in range(len(self._items))))
        return b""

    def _first_shapes(self) -> tuple[Shape, ...]:
        columns = ", ".join(f"{shape} AS s{at}" for at, shape in enumerate(self._shapes))
        shapes = spi.query(f"SELECT {columns} FROM {self.table.sql} LIMIT 1")[0].values()
        for item, shape in zip(self._items, shapes, strict=True):
            if not shape or not all(isinstance(size, int) and size > 0 for size in shape):
                raise self._damaged(item, "has an invalid shape", None)
        return tuple(tuple(shape[1:]) for shape in shapes)

    def _buffer_query(self, skipped: int) -> str:
        """Gives slices of whole examples, but for the first that are `skipped`."""
        buffer_id = "buffer_id" if "buffer_id" in self.table.columns else "NULL::pg_catalog.int4"
        count, shapes = f"({self._shapes[0]})[1]", (*self.layout.inputs, *self.layout.targets)
        stored = [
            f"{buffer_id} AS id, pg_catalog.row_number() OVER () AS place, {count} AS examples"
        ]
        sliced = ["id"]
        for at, (data, shape) in enumerate(zip(self._data, self._shapes, strict=True)):
            values, example = math.prod(shapes[at]), ",".join(map(str, shapes[at]))
            size = f"keras._value_bytes({data}, {shape}, {count}, '{{{example}}}', {values})"
            stored += [f"{data} AS data{at}", f"{size} AS size{at}"]
            row_bytes = f"size{at} OPERATOR(pg_catalog.*) {values}"
            cut = f"keras._cut(data{at}, first_row, row_count, {row_bytes})"
            sliced += [f"{cut} AS data{at}", f"size{at}"]
        # The sort moves only pointers to the buffers, because slicing comes after it.
        ordered = (
            "SELECT *, pg_catalog.sum(examples) OVER (ORDER BY id, place) AS ending "
            f"FROM (SELECT {', '.join(stored)} FROM {self.table.sql}) b ORDER BY id, place"
        )
        most = spi.CHUNK_BYTES // (4 * sum(map(math.prod, shapes))) + 1
        whole = " OR ".join(f"keras._is_costly_to_slice(data{at})" for at in range(len(shapes)))
        slices = f"keras._slices(examples, ending, {skipped}, {most}, {whole})"
        return f"SELECT {', '.join(sliced)} FROM ({ordered}) b, LATERAL {slices} s"

    def _values(self, rows: Sequence[spi.Row], position: int) -> Floats:
        item, column = self._items[position], f"data{position}"
        is_label, parts = position >= len(self.layout.inputs), []
        for size, grouped in groupby(rows, itemgetter(f"size{position}")):
            run = list(grouped)
            if size != 4 and not (size == 2 and is_label):
                raise self._damaged(item, "does not match its shape", run[0]["id"])
            data = b"".join([row[column] for row in run])
            parts.append(np.frombuffer(data, "<f4" if size == 4 else "<i2").astype("f", copy=False))
            if not np.isfinite(parts[-1]).all():
                bad = next(r for r in run if not np.isfinite(np.frombuffer(r[column], "f")).all())
                raise self._damaged(item, "holds NaN or infinity", bad["id"])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _damaged(self, item: str, fault: str, buffer_id: int | None) -> PgKerasError:
        place = "a buffer" if buffer_id is None else f"buffer {buffer_id}"
        return PgKerasError(
            f'"{item}" {fault} in {place} of table {self.table}', _PACK_FIRST, SqlState.BAD_DATA
        )
