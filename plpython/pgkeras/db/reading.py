"""Reads typed columns into raw matrices. All the plain numbers of a row travel as one value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pgkeras.db.media import read_media
from pgkeras.db.pages import range_query, reads_by_pages, scan_pages
from pgkeras.db.source import ArrayReader, Chunk, Expression, Relation, row_key, scan
from pgkeras.db.tables import Table
from pgkeras.db.types import SqlType
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.tabular.columns import INTEGER_TYPES, Column, Form, Raw, Reading

Typed = tuple[str, SqlType]  # a column's SQL, and its type in this source

_QUANTITIES = (Form.NUMBER, Form.BOOLEAN, Form.MONEY)
_FIT_FLOAT4 = ("float4", "int2", "bool")
_BOOLEANS = ("false", "true", None)
_ARRAY_HEADER = "V20"  # of one dimension, without a bitmap


@dataclass(frozen=True)
class Block:
    raw: Raw
    carried: list[list[Any]]


class _Rest(NamedTuple):
    sql: str
    title: str


def read_blocks(
    relation: Relation,
    table: Table | None,
    reading: Reading,
    typed: Sequence[Typed],
    carried: Sequence[str],
    skipped: int,
) -> Iterator[Block]:
    """The first rows that are `skipped` are scanned, but not decoded."""
    selected = list(carried)
    reader = Reader(reading, typed, relation, selected)
    packed = [] if reader.numbers_at is None else [reader.numbers_at]
    chunks: Iterator[Chunk]
    if table and not reader.is_bulky and reads_by_pages(table, len(selected) > len(packed)):
        chunks = scan_pages(range_query(table, selected, packed, reading.width, skipped=skipped))
    else:
        key = row_key(table) if table and reader.is_bulky and not skipped else None
        if skipped:
            relation = _Rest(f"(TABLE {relation.sql} OFFSET {skipped}) AS source", relation.title)
        # The first row may hold NULL where later ones hold long arrays.
        chunks = scan(
            relation, selected, key, 2 * reading.width * reader.is_bulky, bool(reader.media)
        )
    return (
        Block(reader.read(chunk), [chunk.column(at) for at in range(len(carried))])
        for chunk in chunks
    )


def array_expression(sql: str, kind: SqlType) -> Expression:
    if not kind.is_vector:
        return Expression(sql, kind)
    if kind.portable.endswith(".sparsevec"):
        sql += f"::{kind.portable.removesuffix('sparsevec')}vector"
    return Expression(f"{sql}::pg_catalog.float4[]", replace(kind, element="float4"))


def can_be_category(kind: SqlType) -> bool:
    """Whether its text is the same in a row as in that row's JSON."""
    return kind.form in (Form.TEXT, Form.NUMBER, Form.BOOLEAN) or kind.builtin == "date"


class Reader:
    def __init__(
        self, reading: Reading, typed: Sequence[Typed], relation: Relation, selected: list[str]
    ) -> None:
        """Adds what it needs to `selected`."""
        self._reading = reading
        self.arrays: list[tuple[int, int, ArrayReader]] = []
        self._texts: list[tuple[int, int]] = []
        self.media: list[tuple[int, int]] = []  # prose and images, whose sizes vary widely
        self._booleans: list[int] = []  # classes or categories, which are cheaper as numbers
        self._rounded: list[slice] = []
        numbers: dict[int, str] = {}
        is_single = True
        for at, (column, (sql, kind)) in enumerate(zip(reading.columns, typed, strict=True)):
            if column.is_single and (kind.element or kind.builtin) != "float4":
                self._rounded.append(reading.spans[at])
            if column.form is Form.TEXT and kind.form is Form.BOOLEAN:
                self._booleans.append(at)
                numbers[reading.spans[at].start] = f"COALESCE({sql}::pg_catalog.int4, 2)"
            elif column.form is Form.TEXT:
                self._texts.append((at, len(selected)))
                selected.append(_text(column, sql, kind, relation))
            elif column.form in (Form.PROSE, Form.IMAGE):
                self.media.append((at, len(selected)))
                selected.append(_media(column, sql, kind, relation))
            elif column.form is Form.ARRAY:
                expression = array_expression(sql, kind)
                reader = ArrayReader(expression, relation)
                reader.name = column.name
                self.arrays.append((at, len(selected), reader))
                selected.append(reader.sql)
                is_single &= expression.type.element in _FIT_FLOAT4
            else:
                numbers[reading.spans[at].start] = _number(column, sql, kind, relation)
                is_single &= column.form is Form.HASH or kind.builtin in _FIT_FLOAT4
        self.is_bulky = bool(self.arrays or self.media)
        self.dtype = np.dtype(np.float32 if is_single else np.float64)
        self._layout = np.dtype(
            [("header", _ARRAY_HEADER), ("values", self.dtype, (len(numbers),))]
        )
        self._slots = list(numbers) if len(numbers) < reading.width else slice(None)
        self.numbers_at = len(selected) if numbers else None
        if numbers:
            cast = f"pg_catalog.float{self.dtype.itemsize}"
            values = ", ".join(f"COALESCE({sql}::{cast}, 'NaN')" for sql in numbers.values())
            selected.append(f"keras._array_bytes(ARRAY[{values}])")

    def read(self, chunk: Chunk) -> Raw:
        reading = self._reading
        raw = np.empty((len(chunk), reading.width), self.dtype)
        if self.numbers_at is not None:
            joined = chunk.joined(self.numbers_at)
            raw[:, self._slots] = np.frombuffer(joined, self._layout)["values"]
        for at in self._booleans:
            values = raw[:, reading.spans[at].start].astype(np.intp)
            codes = [
                reading.coder(at)(text) if n else 0
                for text, n in zip(_BOOLEANS, np.bincount(values), strict=False)
            ]
            raw[:, reading.spans[at].start] = np.take(codes, values)
        for at, position in self._texts:
            found = map(reading.coder(at), chunk.column(position))
            raw[:, reading.spans[at].start] = np.fromiter(found, np.int32, len(chunk))
        for at, position, reader in self.arrays:
            shape = reading.columns[at].shape
            raw[:, reading.spans[at]] = reader.read_with_gaps(chunk, position, shape)
        for at, position in self.media:
            column, vocabulary = reading.columns[at], reading.vocabularies[at]
            raw[:, reading.spans[at]] = read_media(
                column, vocabulary, chunk.column(position), chunk.name_row
            )
        with np.errstate(over="ignore"):
            for span in self._rounded:
                raw[:, span] = raw[:, span].astype(np.float32)
        return raw


def _number(column: Column, sql: str, kind: SqlType, relation: Relation) -> str:
    if column.form is Form.HASH:
        if kind.portable in INTEGER_TYPES:
            return f"(pg_catalog.hashint8({sql}) OPERATOR(pg_catalog.>>) 8)"
        if kind.builtin == "timestamptz":  # whose text differs between connections
            sql = f"pg_catalog.timezone('UTC'::pg_catalog.text, {sql}::pg_catalog.timestamptz)"
        return (
            f'(pg_catalog.hashtext({sql}::pg_catalog.text COLLATE "C") OPERATOR(pg_catalog.>>) 8)'
        )
    if kind.category == "S":
        return f"keras._as_number({sql}::pg_catalog.text, '{column.form}')"
    if kind.form in _QUANTITIES and column.form in _QUANTITIES:
        casts = {Form.BOOLEAN: "::pg_catalog.int4", Form.MONEY: "::pg_catalog.numeric"}
        return sql + casts.get(kind.form, "")
    if kind.form is not column.form:
        raise _unlike(column, kind, relation)
    return f"pg_catalog.date_part('epoch'::pg_catalog.text, {sql}::pg_catalog.{kind.builtin})"


def _text(column: Column, sql: str, kind: SqlType, relation: Relation) -> str:
    if column.type.endswith("[]") and kind.category == "A":
        return f"pg_catalog.to_json({sql})::pg_catalog.text"
    if column.type.endswith("[]") or not can_be_category(kind):
        raise _unlike(column, kind, relation)
    return f"{sql}::pg_catalog.text"


def _media(column: Column, sql: str, kind: SqlType, relation: Relation) -> str:
    if not (kind.category == "S" if column.form is Form.PROSE else kind.builtin == "bytea"):
        raise _unlike(column, kind, relation)
    return f"{sql}::pg_catalog.{column.type}"


def _unlike(column: Column, kind: SqlType, relation: Relation) -> PgKerasError:
    return PgKerasError(
        f'column "{column.name}" of {relation.title} has type {kind.shown}, '
        f"but the model takes {column.type}",
        "Cast it in a query.",
        SqlState.WRONG_TYPE,
    )
