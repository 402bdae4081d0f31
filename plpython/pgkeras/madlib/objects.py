"""Object tables: pickled losses and metrics, which only a superuser can have stored."""

import pickle
import pkgutil
from dataclasses import replace
from functools import partial
from typing import Any

from pgkeras.db import engine, spi
from pgkeras.db.boundary import require_superuser, sql_function
from pgkeras.db.engine import Needs
from pgkeras.db.modules import installed_code
from pgkeras.db.names import TableName, input_name
from pgkeras.db.tables import Table, find_table, open_table
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.madlib.params import Functions
from pgkeras.model.specs import Custom

_COLUMNS = ("id", "name", "description", "object")
_HINT = "Name a table that load_custom_function wrote."
_TOP_K = "keras.metrics:top_k_categorical_accuracy"


@sql_function(needs="train")
def load_custom_function(
    object_table: str | None, pickled: bytes | None, name: str | None, description: str | None
) -> None:
    _load(object_table, pickled, name, description)


@sql_function(needs="train")
def load_top_k_accuracy_function(object_table: str | None, k: int | None) -> None:
    name = f"top_{k}_accuracy"
    _load(object_table, _top_k(k, name), name, f"returns {name}")


@sql_function(needs="predict")
def top_k_categorical_acc_pickled(k: int | None, name: str | None) -> bytes:
    return _top_k(k, name or f"top_{k}_accuracy")


@sql_function(needs="train")
def delete_custom_function(object_table: str | None, key: int | str | None, column: str) -> None:
    require_superuser("delete custom functions")
    table = _trusted(open_table(_name(object_table), _HINT))
    table.lock_out_writers()
    delete = f"DELETE FROM {table.sql} WHERE {column} OPERATOR(pg_catalog.=) $1"
    if not spi.row_count(delete, (key, "int4" if column == "id" else "text")):
        raise PgKerasError(
            f"table {table} has no row with {column} {'NULL' if key is None else excerpt(key)}",
            "Give the id or the name of a stored function.",
            SqlState.NO_OBJECT,
        )
    spi.info(f"deleted the function with {column} {key} from table {table}")
    if not table.has_rows():
        spi.query(f"DROP TABLE {table.sql}")


def open_functions(object_table: str | None, may_qualify: bool = False) -> Functions:
    """Those of the installed modules, and of the table if one is named."""
    if not object_table:
        return Functions(installed_code())
    table = _trusted(open_table(_name(object_table, may_qualify), _HINT))
    rows = spi.query(
        f"SELECT name::pg_catalog.text, object::pg_catalog.bytea FROM ONLY {table.sql}"
    )
    stored = {row["name"]: Custom(row["name"], row["object"] or b"") for row in rows}
    return Functions({**installed_code(), **stored}, table.name.typed)


def _load(
    object_table: str | None, pickled: bytes | None, name: str | None, description: str | None
) -> None:
    require_superuser("load custom functions")
    table_name = _name(object_table)
    if not pickled or not name:
        raise PgKerasError(
            f"{'name' if pickled else 'object'} is NULL or empty",
            "Give a dill pickle of a function, and a name for it.",
            SqlState.NULL_VALUE,
        )
    with engine.start_job(Needs(has_pickles=True)) as job:
        job.check_pickle(pickled)
    spi.query("SELECT keras._lock_name($1)", (table_name.name, "text"))
    if not find_table(table_name):
        spi.query(
            f"CREATE TABLE {table_name.sql} (id serial, name pg_catalog.text PRIMARY KEY, "
            "description pg_catalog.text, object pg_catalog.bytea); "
            f"GRANT SELECT ON {table_name.sql} TO PUBLIC"
        )
    table = find_table(table_name)
    assert table
    _trusted(table).lock_out_writers()
    if spi.query(f"SELECT FROM {table.sql} WHERE name OPERATOR(pg_catalog.=) $1", (name, "text")):
        raise PgKerasError(
            f'table {table} already has a function named "{excerpt(name)}"',
            "Delete it first, or choose another name.",
            SqlState.DUPLICATE_OBJECT,
        )
    number = spi.scalar(
        f"INSERT INTO {table.sql} (name, description, object) VALUES ($1, $2, $3) RETURNING id",
        (name, "text"),
        (description, "text"),
        (pickled, "bytea"),
    )
    spi.info(f'added function "{name}" to table {table}, with id {number}')


def _name(typed: str | None, may_qualify: bool = False) -> TableName:
    name, schema = input_name(typed, "object_table"), spi.scalar("SELECT keras._madlib_schema()")
    if name.schema is not None and not (may_qualify and name.schema == schema):
        raise PgKerasError(
            f"object table '{excerpt(typed)}' must be in schema {schema}, and be named without it",
            "Give one identifier.",
            SqlState.BAD_NAME,
        )
    shown = spi.scalar(
        "SELECT pg_catalog.format('%I.%I', $1, $2)", (schema, "text"), (name.name, "text")
    )
    return replace(name, typed=shown, schema=schema)


def _trusted(table: Table) -> Table:
    # Reading locks it, so that no other table can take its name before its rows are read.
    table.has_rows()
    if fault := spi.scalar("SELECT keras._why_untrusted($1)", (table.oid, "oid")):
        raise PgKerasError(
            f"object table {table} {fault}",
            "It holds code, so only superusers may own it or write to it.",
            SqlState.NO_PRIVILEGE,
        )
    table.require_columns(_COLUMNS, _HINT)
    return table


class _Reduced:
    def __init__(self, *recipe: Any) -> None:
        self._recipe = recipe

    def __call__(self) -> None:
        """Pickle wants a callable wherever a function will stand."""

    def __reduce__(self) -> Any:
        return self._recipe


def _top_k(k: int | None, name: str) -> bytes:
    """Only refers to Keras's function, so it holds no bytecode that a later Python could not
    read."""
    if k is None or k < 1:
        raise PgKerasError("k must be positive", "Give the number of best classes that count.")
    function = _Reduced(pkgutil.resolve_name, (_TOP_K,))
    state = (function, (), {"k": k}, {"__name__": name})
    return pickle.dumps(_Reduced(partial, (function,), state), protocol=4)
