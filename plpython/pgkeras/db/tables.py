"""Existing tables: finding them, and reading the small ones."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from pgkeras.db import spi
from pgkeras.db.names import TableName
from pgkeras.db.types import SqlType, sql_type
from pgkeras.errors import PgKerasError, SqlState


@dataclass(frozen=True)
class Table:
    """A table or view. Its name has a schema, so its companions are sought beside it."""

    name: TableName
    oid: int

    def __str__(self) -> str:
        return f"'{self.name.typed}'"

    @property
    def sql(self) -> str:
        return self.name.sql

    @property
    def title(self) -> str:
        return f"table {self}"

    @cached_property
    def columns(self) -> dict[str, int]:
        """The type of each column, in order."""
        rows = spi.query("SELECT * FROM keras._columns($1)", (self.oid, "oid"))
        return {row["name"]: row["type"] for row in rows}

    def column_type(self, column: str) -> SqlType:
        return sql_type(self.columns[column])

    def require_columns(self, columns: Iterable[str], hint: str) -> None:
        if missing := [f'"{column}"' for column in columns if column not in self.columns]:
            raise PgKerasError(
                f"table {self} has no column {', '.join(missing)}", hint, SqlState.NO_COLUMN
            )

    def companion(self, suffix: str, hint: str) -> "Table":
        return open_table(self.name.companion(suffix), hint)

    def row_with(self, column: str, key: int | None, select: str, hint: str) -> spi.Row:
        condition = f"{spi.quote(column)} OPERATOR(pg_catalog.=) $1"
        rows = spi.query(f"SELECT {select} FROM {self.sql} WHERE {condition}", (key, "int4"))
        if len(rows) != 1:
            raise PgKerasError(
                f"table {self} has {'several rows' if rows else 'no row'} with {column} "
                f"{'NULL' if key is None else key}",
                hint,
                SqlState.NO_OBJECT,
            )
        return rows[0]

    def only_row(self, select: str = "*") -> spi.Row:
        rows = spi.query(f"SELECT {select} FROM {self.sql} LIMIT 2")
        if len(rows) != 1:
            raise PgKerasError(
                f"table {self} must have exactly one row",
                "Delete the rows that do not belong, or create the table again.",
                SqlState.BAD_DATA,
            )
        return rows[0]

    def has_rows(self) -> bool:
        with spi.explained(f"cannot read table {self}", "The caller needs SELECT on it."):
            return bool(spi.scalar(f"SELECT EXISTS (SELECT FROM {self.sql})"))

    def lock_out_writers(self) -> None:
        with spi.explained(f"cannot change table {self}", "Use a table of your own."):
            spi.query(f"LOCK TABLE {self.sql} IN SHARE ROW EXCLUSIVE MODE")


def find_table(name: TableName) -> Table | None:
    rows = spi.query(
        "SELECT * FROM keras._relation(pg_catalog.to_regclass($1))", (name.sql, "text")
    )
    return Table(replace(name, schema=rows[0]["schema"]), rows[0]["id"]) if rows else None


def open_table(name: TableName, hint: str = "Check the name and the search_path.") -> Table:
    """An input table, which exists and has rows."""
    table = find_table(name)
    if table is None:
        raise PgKerasError(f"input table '{name.typed}' does not exist", hint, SqlState.NO_TABLE)
    if not table.has_rows():
        raise empty_table(table)
    return table


def empty_table(table: Table) -> PgKerasError:
    return PgKerasError(
        f"input table {table} is empty", "Give a table that has rows.", SqlState.BAD_DATA
    )
