"""Says what is wrong with an installation, and how to mend it."""

from collections.abc import Callable, Iterator
from pathlib import Path

import psycopg

from pgkeras.cli.install import planned_files, require_same_python
from pgkeras.cli.postgres import Postgres
from pgkeras.errors import PgKerasError

Finding = tuple[str, bool, str, str | None]  # as keras.check_install(): item, ok, detail, hint


def doctor(postgres: Postgres, dsn: str, shim_folder: Path | None) -> bool:
    """Prints the findings and returns whether all is well."""
    for item, ok, detail, hint in _findings(postgres, dsn, shim_folder):
        print(f"{'ok' if ok else 'FAILED':7}{item}: {detail}")
        if not ok:
            print(f"{'':7}{hint}")
            return False  # each check needs the ones before it
    return True


def _findings(postgres: Postgres, dsn: str, shim_folder: Path | None) -> Iterator[Finding]:
    checks: dict[str, Callable[[], str]] = {
        "PostgreSQL": lambda: postgres.version,
        "PL/Python": lambda: require_same_python(postgres),
        "files": lambda: _require_current_files(postgres, shim_folder),
    }
    for item, check in checks.items():
        try:
            yield item, True, check(), None
        except PgKerasError as error:
            yield item, False, error.message, error.hint
    yield from _ask_server(dsn)


def _require_current_files(postgres: Postgres, shim_folder: Path | None) -> str:
    for path, text in planned_files(postgres, shim_folder).items():
        if not path.exists() or path.read_text() != text:
            raise PgKerasError(f"{path} is missing or out of date", "Run `pgkeras install`.")
    return f"current in {postgres.extension_folder}"


def _ask_server(dsn: str) -> Iterator[Finding]:
    try:
        with psycopg.connect(dsn, connect_timeout=10) as connection:
            yield "connection", True, f"database {connection.info.dbname}", None
            yield from connection.execute("SELECT * FROM keras.check_install()")
    except (psycopg.errors.InvalidSchemaName, psycopg.errors.UndefinedFunction):
        yield "extension", False, "not in this database", "Run CREATE EXTENSION pgkeras CASCADE."
    except psycopg.Error as error:
        hint = error.diag.message_hint or "Name a running server with --dsn or PGHOST and PGUSER."
        yield "connection", False, str(error).splitlines()[0], hint
