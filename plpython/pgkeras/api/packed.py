"""A packed table of the `madlib` functions, as a source for named models."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pgkeras.db import engine, spi
from pgkeras.db.names import column_name
from pgkeras.db.reading import Block
from pgkeras.db.relations import Source, SourceColumn, open_source
from pgkeras.db.tables import Table, find_table
from pgkeras.db.types import SqlType, type_named
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.madlib.encoding import Label
from pgkeras.madlib.packed import PackedTable
from pgkeras.model.shapes import Floats, Shape, show_shape
from pgkeras.tabular.columns import Column, Form, Raw, Reading, Vocabulary


class PackedSource(Source):
    """Its columns are those that were packed, with the values that they had."""

    def __init__(self, table: Table, argument: str) -> None:
        self.packed = packed = PackedTable(table.name.typed, argument)
        encoding, arrays = packed.encoding, type_named("pg_catalog.float4[]")
        self.factor = 1 / encoding.normalizing_const
        self.inputs = [SourceColumn(column_name(item), arrays) for item in encoding.features]
        self.labels = [
            SourceColumn(column_name(label.item), label_type(label) if label.classes else arrays)
            for label in encoding.labels
        ]
        self._packed_shapes = (*packed.layout.inputs, *packed.layout.targets)
        super().__init__(table.sql, f"packed {table.title}", self.inputs + self.labels)

    def array_shape(self, column: SourceColumn) -> Shape:
        return self._packed_shapes[self.columns.index(column)]

    def blocks(
        self, reading: Reading, carried: Sequence[str] = (), skipped: int = 0
    ) -> Iterator[Block]:
        with engine.lease() as lease:
            rows = self.packed.load(lease)
            size, columns = spi.CHUNK_BYTES // sum(rows.row_bytes) + 1, range(len(rows.row_bytes))
            for start in range(skipped, rows.count, size):
                spi.check_cancel()
                values = [rows.read(at, start, start + size, np.float32) for at in columns]
                yield Block(self._raw(reading, values), [])

    def raw_dtype(self, reading: Reading) -> np.dtype[Any]:
        return np.dtype(np.float32)

    def _raw(self, reading: Reading, values: list[Floats]) -> Raw:
        parts = zip(reading.columns, reading.vocabularies, strict=True)
        return np.hstack([self._slots(*part, values) for part in parts], dtype=np.float32)

    def _slots(self, column: Column, vocabulary: Vocabulary | None, values: list[Floats]) -> Raw:
        at = self.columns.index(self.find(column.name, "needed by the model"))
        is_input = at < len(self.inputs)
        classes = None if is_input else self.packed.encoding.labels[at - len(self.inputs)].classes
        if classes and vocabulary is not None:
            return np.array([vocabulary[text] for text in classes])[values[at].argmax(axis=1), None]
        if classes or column.form is not Form.ARRAY or column.width != values[at].shape[1]:
            raise PgKerasError(
                f'"{column.name}" of {self.title} holds '
                + (
                    "classes"
                    if classes
                    else f"arrays of shape {show_shape(self._packed_shapes[at])}"
                ),
                "Use the table from which it was packed.",
                SqlState.WRONG_TYPE,
            )
        return values[at] / np.float32(self.factor) if is_input else values[at]


def label_type(label: Label) -> SqlType:
    return type_named(label.values_type.removesuffix("[]"))


def open_examples(text: str | None, argument: str = "source") -> Source:
    """Rows with their targets, which may be packed."""
    source = open_source(text, argument)
    if source.table and any(column.name.endswith("_shape") for column in source.columns):
        summary = find_table(source.table.name.companion("_summary"))
        if summary and "independent_varname" in summary.columns:
            return PackedSource(source.table, argument)
    return source
