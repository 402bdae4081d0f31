"""Reads typed columns into raw matrices. All the plain numbers of a row travel as one value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgkeras.db.source import ArrayReader, Chunk, Expression, Relation, scan
from pgkeras.db.types import SqlType
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.tabular.columns import INTEGER_TYPES, Column, Form, Raw, Reading

Typed = tuple[str, SqlType]  # a column's SQL, and its type in this source

_QUANTITIES = (Form.NUMBER, Form.BOOLEAN, Form.MONEY)
_FIT_FLOAT4 = ("float4", "int2", "bool")
_ARRAY_HEADER = "V20"  # of one dimension, without a bitmap


@dataclass(frozen=True)
class Block:
    raws: list[Raw]  # one for each reading
    carried: list[list[Any]]


def read_blocks(
    relation: Relation,
    readings: Sequence[Reading],
    typed: Sequence[Sequence[Typed]],
    carried: Sequence[str],
    key: str | None,
) -> Iterator[Block]:
    selected = list(carried)
    readers = [_Reader(*pair, relation, selected) for pair in zip(readings, typed, strict=True)]
    can_be_faulty = any(reader.arrays for reader in readers)
    # The first row may hold NULL where later ones hold long arrays.
    array_bytes = sum(4 * c.width for r in readings for c in r.columns if c.form is Form.ARRAY)
    return (
        Block(
            [reader.read(chunk) for reader in readers],
            [chunk.column(at) for at in range(len(carried))],
        )
        for chunk in scan(relation, selected, key if can_be_faulty else None, array_bytes // 2)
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


class _Reader:
    def __init__(
        self, reading: Reading, typed: Sequence[Typed], relation: Relation, selected: list[str]
    ) -> None:
        """Adds what it needs to `selected`."""
        self._reading = reading
        self.arrays: list[tuple[int, int, ArrayReader]] = []
        self._texts: list[tuple[int, int]] = []
        numbers: dict[int, str] = {}
        is_single = True
        for at, (column, (sql, kind)) in enumerate(zip(reading.columns, typed, strict=True)):
            if column.form is Form.TEXT:
                self._texts.append((at, len(selected)))
                selected.append(_text(column, sql, kind, relation))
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
        self._dtype = np.dtype(np.float32 if is_single else np.float64)
        self._layout = np.dtype(
            [("header", _ARRAY_HEADER), ("values", self._dtype, (len(numbers),))]
        )
        self._slots = list(numbers) if len(numbers) < reading.width else slice(None)
        self._numbers_at = len(selected) if numbers else None
        if numbers:
            cast = f"pg_catalog.float{self._dtype.itemsize}"
            values = ", ".join(f"COALESCE({sql}::{cast}, 'NaN')" for sql in numbers.values())
            selected.append(f"keras._array_bytes(ARRAY[{values}])")

    def read(self, chunk: Chunk) -> Raw:
        reading = self._reading
        raw = np.empty((len(chunk), reading.width), self._dtype)
        if self._numbers_at is not None:
            joined = b"".join(chunk.column(self._numbers_at))
            raw[:, self._slots] = np.frombuffer(joined, self._layout)["values"]
        for at, position in self._texts:
            vocabulary = reading.vocabularies[at]
            assert vocabulary is not None
            codes = map(vocabulary.__getitem__, chunk.column(position))
            raw[:, reading.spans[at].start] = np.fromiter(codes, np.int32, len(chunk))
        for at, position, reader in self.arrays:
            shape = reading.columns[at].shape
            raw[:, reading.spans[at]] = reader.read_with_gaps(chunk, position, shape)
        return raw


def _number(column: Column, sql: str, kind: SqlType, relation: Relation) -> str:
    if column.form is Form.HASH:
        if kind.portable in INTEGER_TYPES:
            return f"(pg_catalog.hashint8({sql}) OPERATOR(pg_catalog.>>) 8)"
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


def _unlike(column: Column, kind: SqlType, relation: Relation) -> PgKerasError:
    return PgKerasError(
        f'column "{column.name}" of {relation.title} has type {kind.shown}, '
        f"but the model takes {column.type}",
        "Cast it in a query.",
        SqlState.WRONG_TYPE,
    )
