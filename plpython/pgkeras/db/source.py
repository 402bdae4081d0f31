"""A user's rows: expressions over a table, and numeric arrays read at the speed of a scan."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pgkeras.db import spi
from pgkeras.db.tables import Table
from pgkeras.db.types import SqlType, sql_type
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.model.pg_array import read_header
from pgkeras.model.shapes import Floats, Shape, show_shape
from pgkeras.model.sql_list import split_list

_DTYPES = {"bool": "?", "int2": "i2", "int4": "i4", "int8": "i8", "float4": "f4", "float8": "f8"}


class Relation(Protocol):
    """A table or a query."""

    @property
    def sql(self) -> str: ...

    @property
    def title(self) -> str: ...


@dataclass(frozen=True)
class Expression:
    """SQL that the caller wrote, and that runs with the caller's rights."""

    text: str
    type: SqlType

    @property
    def as_text(self) -> str:
        return f"({self.text})::pg_catalog.text"


def expressions(table: Table, text: str | None, argument: str) -> list[Expression]:
    found = []
    for item in split_list(text, argument):
        message = f"{argument} '{excerpt(item)}' is not valid on table {table}"
        with spi.explained(message, "Name a column, in double quotes if it has capitals."):
            columns = spi.result_columns(f"SELECT ({item}) FROM {table.sql}")
        if len(columns) != 1:
            raise PgKerasError(message, "Each item must give one value.")
        found.append(Expression(item, sql_type(*columns[0][1:])))
    return found


class Chunk:
    """Consecutive rows of a scan."""

    def __init__(self, rows: Sequence[spi.Row], describe: Callable[[int, Any], str]) -> None:
        self._rows = rows
        self._describe = describe

    def __len__(self) -> int:
        return len(self._rows)

    def column(self, position: int) -> list[Any]:
        return list(map(itemgetter(f"c{position}"), self._rows))

    def joined(self, position: int) -> bytes:
        return b"".join(self.column(position))

    def keys(self) -> list[Any]:
        return [row["key"] for row in self._rows]

    def name_row(self, at: int) -> str:
        return self._describe(at, self._rows[at].get("key"))


def row_key(table: Table) -> str | None:
    """SQL by which a user can find a row again."""
    key: str | None = spi.scalar("SELECT keras._row_key($1)", (table.oid, "oid"))
    return key


def scan(
    relation: Relation,
    selected: Sequence[str],
    key: str | None,
    extra_row_bytes: int = 0,
    sizes_vary: bool = False,
) -> Iterator[Chunk]:
    """Streams the selected SQL. `key` tells the user which row is meant in an error."""
    columns = [f"{sql} AS c{at}" for at, sql in enumerate(selected)]
    columns += [f"({key})::pg_catalog.text AS key"] if key else []
    sql = f"SELECT {', '.join(columns)} FROM {relation.sql}"
    before = 0

    def describe(at: int, value: Any) -> str:
        row = f"the row with {key} = {excerpt(value)}" if key else f"row {before + at + 1}"
        return f"{row} of {relation.title}"

    for rows in spi.stream(sql, extra_row_bytes, sizes_vary):
        yield Chunk(rows, describe)
        before += len(rows)


class ArrayReader:
    """Decodes one expression's arrays, which must be whole, finite and all of one shape."""

    def __init__(self, expression: Expression, table: Relation, scale: float = 1.0) -> None:
        element = expression.type.element
        if element is None:
            packed = expression.type.builtin == "bytea"
            raise PgKerasError(
                f'"{expression.text}" of {table.title} has type {expression.type.shown}, '
                "but must be an array of numbers",
                "Give a table with one example in each row, not a packed table."
                if packed
                else "Gather columns into one input with ARRAY[a, b, c].",
                SqlState.WRONG_TYPE,
            )
        self.name = expression.text
        element = element if element in _DTYPES else "float8"
        self.sql = f"keras._array_bytes(({expression.text})::pg_catalog.{element}[])"
        self._dtype = np.dtype(_DTYPES[element])
        self._scale = np.float32(scale)
        self.shape: Shape = ()  # known after the first chunk

    def read(self, chunk: Chunk, position: int) -> Floats:
        """The scaled values, one flat row for each of the chunk's."""
        arrays = chunk.column(position)
        values = self._view_together(arrays)
        if values is None:
            values = np.stack([self._view_one(raw, chunk, at) for at, raw in enumerate(arrays)])
        with np.errstate(all="ignore"):
            scaled: Floats = np.multiply(values, self._scale, dtype=np.float32, casting="unsafe")
        if not np.isfinite(scaled).all():
            at = int(np.isfinite(scaled).all(axis=1).argmin())
            raise self._bad("holds NaN, infinity or a number too large for real", chunk, at)
        return scaled

    def read_with_gaps(self, chunk: Chunk, position: int, shape: Shape) -> NDArray[Any]:
        """NaN stands for NULL. A flat array of the right length will do for any shape."""
        arrays, size = chunk.column(position), math.prod(shape)
        values = self._view_together(arrays)
        if values is not None and self.shape in (shape, (size,)):
            return values
        values = np.full((len(arrays), size), np.nan)
        for at, raw in enumerate(arrays):
            if raw is None or not (header := read_header(raw)).shape:
                continue
            if header.shape not in (shape, (size,)):
                shapes = f"{show_shape(header.shape)}, not {show_shape(shape)},"
                raise self._bad(f"has shape {shapes}", chunk, at)
            header.fill(values[at], raw, self._dtype)
        return values

    def _view_together(self, arrays: list[bytes | None]) -> NDArray[Any] | None:
        """The usual case, where every array has the same header, needs no loop."""
        first = arrays[0]
        if first is None or None in arrays:
            return None
        header = read_header(first)
        self.shape = self.shape or header.shape
        joined = b"".join(arrays)  # type: ignore[arg-type]
        if header.present is not None or not header.shape or header.shape != self.shape:
            return None
        if len(joined) != len(first) * len(arrays):
            return None
        rows = np.frombuffer(joined, np.uint8).reshape(len(arrays), -1)
        headers = rows[:, : header.data_start].view(np.int32)
        return (
            rows[:, header.data_start :].view(self._dtype)
            if (headers == headers[0]).all()
            else None
        )

    def _view_one(self, raw: bytes | None, chunk: Chunk, at: int) -> NDArray[Any]:
        if raw is None:
            raise self._bad("is NULL", chunk, at, SqlState.NULL_VALUE)
        header = read_header(raw)
        if header.has_nulls:
            raise self._bad("holds a NULL", chunk, at, SqlState.NULL_VALUE)
        if not header.shape:
            raise self._bad("is an empty array", chunk, at)
        self.shape = self.shape or header.shape
        if header.shape != self.shape:
            shapes = f"{show_shape(header.shape)}, not {show_shape(self.shape)} as earlier rows,"
            raise self._bad(f"has shape {shapes}", chunk, at)
        return np.frombuffer(raw, self._dtype, math.prod(self.shape), header.data_start)

    def _bad(
        self, fault: str, chunk: Chunk, at: int, state: str = SqlState.BAD_DATA
    ) -> PgKerasError:
        return PgKerasError(
            f'"{self.name}" {fault} in {chunk.name_row(at)}',
            "Mend such rows, or leave them out with a view.",
            state,
        )
