"""A source of rows for named models: a table, a view or a query, with typed columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from pgkeras.db import spi
from pgkeras.db.names import identifier, input_name
from pgkeras.db.reading import Block, Reader, Typed, array_expression, read_blocks
from pgkeras.db.tables import Table, find_table
from pgkeras.db.types import SqlType, sql_type
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.model.pg_array import read_header
from pgkeras.model.shapes import Shape
from pgkeras.model.source_text import as_subquery
from pgkeras.tabular.columns import Reading


@dataclass(frozen=True)
class SourceColumn:
    name: str
    type: SqlType
    type_oid: int = 0
    readable: bool = True
    key: str | None = None  # primary, serial, unique or foreign

    @property
    def sql(self) -> str:
        return spi.quote(self.name)


class Source:
    def __init__(
        self, sql: str, title: str, columns: Sequence[SourceColumn], table: Table | None = None
    ) -> None:
        self.sql, self.title, self.columns, self.table = sql, title, columns, table
        self._shapes: dict[str, Shape | None] = {}
        self._by_name: dict[str, list[SourceColumn]] = {}
        self._by_lower_case: dict[str, list[SourceColumn]] = {}
        for column in columns:
            self._by_name.setdefault(column.name, []).append(column)
            self._by_lower_case.setdefault(column.name.lower(), []).append(column)

    @property
    def key_columns(self) -> list[SourceColumn]:
        """The primary key, or else a column named id."""
        keys = [column for column in self.columns if column.key == "primary"]
        keys = keys or self._by_lower_case.get("id", [])[:1]
        return keys if all(column.readable for column in keys) else []

    def has_rows(self) -> bool:
        return bool(spi.scalar(f"SELECT EXISTS (SELECT FROM {self.sql})"))

    def is_once(self, column: SourceColumn) -> bool:
        return len(self._by_name[column.name]) == 1

    def has(self, name: str) -> bool:
        return bool(self._matches(name))

    def find(self, name: str | None, role: str, to_read: bool = True) -> SourceColumn:
        """By its exact name, its spelling in SQL, or its name in another case."""
        found = self._matches(name or "")
        if not found:
            known = excerpt(", ".join(column.name for column in self.columns), 500)
            raise PgKerasError(
                f'{self.title} has no column "{excerpt(name)}", which is {role}',
                f"Its columns are {known}.",
                SqlState.NO_COLUMN,
            )
        if len(found) > 1:
            raise PgKerasError(
                f'{self.title} has several columns named "{excerpt(name)}"',
                "Give each column a name of its own.",
                SqlState.DUPLICATE_COLUMN,
            )
        if to_read and not found[0].readable:
            raise PgKerasError(
                f'permission denied for column "{found[0].name}" of {self.title}',
                "The caller needs SELECT on it.",
                SqlState.NO_PRIVILEGE,
            )
        return found[0]

    def array_shape(self, column: SourceColumn) -> Shape | None:
        """That of the first array which has elements."""
        if column.name not in self._shapes:
            array = array_expression(column.sql, column.type).text
            rows = spi.query(
                f"SELECT keras._array_bytes({array}) AS bytes FROM {self.sql} "
                f"WHERE pg_catalog.array_ndims({array}) IS NOT NULL LIMIT 1"
            )
            self._shapes[column.name] = read_header(rows[0]["bytes"]).shape if rows else None
        return self._shapes[column.name]

    def blocks(
        self, reading: Reading, carried: Sequence[str] = (), skipped: int = 0
    ) -> Iterator[Block]:
        """Checks the columns at once. `carried` is SQL whose values come along unchanged."""
        return read_blocks(self, self.table, reading, self.typed(reading), carried, skipped)

    def raw_dtype(self, reading: Reading) -> np.dtype[Any]:
        return Reader(reading, self.typed(reading), self, []).dtype

    def typed(self, reading: Reading) -> list[Typed]:
        found = [self.find(column.name, "needed by the model") for column in reading.columns]
        return [(column.sql, column.type) for column in found]

    def _matches(self, name: str) -> list[SourceColumn]:
        if found := self._by_name.get(name):
            return found
        name = name.strip()
        spelled = self._by_name.get(identifier(name) or name)
        return spelled or self._by_lower_case.get(name.lower(), [])


def open_source(text: str | None, argument: str = "source") -> Source:
    type_of = cache(sql_type)
    if query := text and as_subquery(text):
        sql, title = f"{query} AS source", f"the query in {argument}"
        with spi.explained(f"cannot run {title}", "Give one SELECT, or the name of a table."):
            found = spi.result_columns(f"SELECT * FROM {sql}")
        return Source(sql, title, [SourceColumn(n, type_of(t, m), t) for n, t, m in found])
    name = input_name(text, argument)
    table = find_table(name)
    if table is None:
        raise PgKerasError(
            f"table '{name.typed}' does not exist",
            f"Check the name and the search_path, or give a SELECT as {argument}.",
            SqlState.NO_TABLE,
        )
    with spi.explained(f"cannot read {table.title}", "The caller needs SELECT on it."):
        spi.query(f"SELECT FROM {table.sql} LIMIT 0")
    columns = [
        SourceColumn(
            c["name"], type_of(c["type"], c["modifier"]), c["type"], c["readable"], c["key"]
        )
        for c in spi.query("SELECT * FROM keras._source_columns($1)", (table.oid, "oid"))
    ]
    return Source(table.sql, table.title, columns, table)
