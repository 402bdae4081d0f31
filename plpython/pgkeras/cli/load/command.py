"""Creates the table and copies the rows, in one transaction."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import psycopg
import pyarrow as pa
import pyarrow.csv
from psycopg import sql
from tqdm import tqdm

from pgkeras.cli.load.csv_file import CsvFile, CsvOptions
from pgkeras.cli.load.parquet_file import ParquetFile
from pgkeras.errors import PgKerasError

_MAX_NAME_BYTES = 63


class TableFile(Protocol):
    names: list[str]
    types: list[str]
    rows: int
    notes: list[str]
    date_order: str

    def tables(self) -> Iterator[pa.Table]:
        """Whose values, as CSV, are what those types read."""


@dataclass(frozen=True)
class Destination:
    dsn: str
    table: str | None
    if_exists: str


def load(path: Path, destination: Destination, options: CsvOptions) -> None:
    try:
        with path.open("rb") as file:
            is_parquet = file.read(4) == b"PAR1"
        with psycopg.connect(destination.dsn, client_encoding="utf8") as connection:
            typed = destination.table or f'"{_plain(path.name.split(".")[0]) or "loaded"}"'
            (parts,) = connection.execute("SELECT parse_ident(%s)", [typed]).fetchone() or ()
            table = sql.Identifier(*parts)
            if destination.if_exists == "error":  # before the long work
                with connection.transaction(force_rollback=True):
                    connection.execute(sql.SQL("CREATE TABLE {} ()").format(table))
            source: TableFile = ParquetFile(path) if is_parquet else CsvFile(path, options)
            names = _column_names(source.names)
            _copy(connection, table, names, source, destination.if_exists)
    except (OSError, EOFError, pa.ArrowException) as error:
        raise PgKerasError(f"cannot read {path}: {error}", "Check the file.") from None
    except psycopg.Error as error:
        exists = isinstance(error, psycopg.errors.DuplicateTable)
        hint = "Give --table, or --if-exists." if exists else "Nothing was loaded."
        raise PgKerasError(str(error).strip(), hint) from None
    print(f"Loaded {source.rows} rows into {'.'.join(parts)}:")
    for name, kind in zip(names, source.types, strict=True):
        print(f"  {name} {kind}")
    for note in source.notes:
        print(f"Note: {note}", file=sys.stderr)


def _copy(
    connection: psycopg.Connection,
    table: sql.Identifier,
    names: list[str],
    source: TableFile,
    if_exists: str,
) -> None:
    columns = list(map(sql.Identifier, names))
    typed = (
        column + sql.SQL(f" {kind}") for column, kind in zip(columns, source.types, strict=True)
    )
    if if_exists == "replace":
        connection.execute(sql.SQL("DROP TABLE IF EXISTS {}").format(table))
    create = f"CREATE TABLE {'IF NOT EXISTS' * (if_exists == 'append')} {{}} ({{}})"
    connection.execute(sql.SQL(create).format(table, sql.SQL(", ").join(typed)))
    connection.execute("SELECT set_config('datestyle', %s, true)", [source.date_order])
    statement = sql.SQL("COPY {} ({}) FROM STDIN (FORMAT csv)").format(
        table, sql.SQL(", ").join(columns)
    )
    with (
        connection.cursor().copy(statement) as copy,
        tqdm(desc="loading", total=source.rows, unit=" rows", unit_scale=True, disable=None) as bar,
    ):
        for rows in source.tables():
            options = pyarrow.csv.WriteOptions(include_header=False)
            pyarrow.csv.write_csv(rows, sink := pa.BufferOutputStream(), options)
            copy.write(memoryview(sink.getvalue()).cast("B"))
            bar.update(rows.num_rows)
    connection.execute(sql.SQL("ANALYZE {}").format(table))


def _plain(name: str) -> str:
    """So that SQL seldom needs quotes."""
    words = re.sub(r"\W+", "_", name.lower()).strip("_")
    return words.encode()[: _MAX_NAME_BYTES - 5].decode(errors="ignore")


def _column_names(headers: list[str]) -> list[str]:
    names: dict[str, None] = {}
    for at, header in enumerate(headers, 1):
        name = _plain(header) or f"column_{at}"
        while name in names:
            name = f"{name}_{at}"
        names[name] = None
    return list(names)
