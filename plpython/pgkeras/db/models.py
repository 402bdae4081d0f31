"""Finds a named model, with the caller's rights checked anew at every call."""

import os
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from pgkeras.db import output, spi
from pgkeras.db.boundary import admit
from pgkeras.db.names import MAX_NAME_BYTES, TableName, parse_name
from pgkeras.errors import PgKerasError, SqlState, excerpt

_SUFFIX = "$model"
_ANCHOR = "anchor OPERATOR(pg_catalog.=) (SELECT pg_catalog.to_regclass($1)::pg_catalog.oid)"
_CURRENT = f"SELECT version, digest FROM keras._current_versions WHERE {_ANCHOR}"
_NUMBERED = (
    f"SELECT version, digest FROM keras._versions WHERE {_ANCHOR} "
    "AND version OPERATOR(pg_catalog.=) $2"
)


@dataclass(frozen=True)
class ModelName:
    table: TableName  # of the anchor, but typed as the model
    version: int | None
    sql: str

    @property
    def qualified(self) -> str:
        return replace(self.table, name=self.table.name.removesuffix(_SUFFIX)).sql

    def __str__(self) -> str:
        return f'"{self.table.typed}"'


class Version(NamedTuple):
    number: int
    digest: str


@dataclass(frozen=True)
class Anchor:
    """The empty table that holds a model's name, owner and grants."""

    name: ModelName  # with its schema
    oid: int
    shown: str
    is_owned: bool
    is_plain: bool


@lru_cache(256)
def model_name(typed: str | None) -> ModelName:
    if typed is None or not typed.strip():
        raise PgKerasError("the model's name is NULL or empty", "Give name, or schema.name.")
    numbered = re.fullmatch(r"(.+)@([0-9]{1,9})", typed.strip(), re.DOTALL)
    name = parse_name(numbered[1] if numbered else typed, "model")
    if len((name.name + _SUFFIX).encode()) > MAX_NAME_BYTES:
        raise PgKerasError(
            f'model name "{excerpt(typed)}" is longer than {MAX_NAME_BYTES - len(_SUFFIX)} bytes',
            "Use a shorter name.",
            SqlState.NAME_TOO_LONG,
        )
    anchor = replace(name, name=name.name + _SUFFIX)
    return ModelName(anchor, int(numbered[2]) if numbered else None, anchor.sql)


def find_version(name: ModelName) -> Version | None:
    """One indexed query, which finds nothing unless the caller may use the model."""
    if name.version is None:
        rows = spi.kept_plan(_CURRENT, "text")((name.sql,))
    else:
        rows = spi.kept_plan(_NUMBERED, "text", "int4")((name.sql, name.version))
    row = rows[0] if rows else None
    return Version(row["version"], row["digest"]) if row and row["digest"] else None


def open_version(name: ModelName) -> Version:
    if version := find_version(name):
        return version
    admit("predict")
    anchor = open_anchor(name)
    if not spi.scalar("SELECT keras._may_use($1)", (anchor.oid, "oid")):
        raise PgKerasError(
            f"permission denied for model {name}",
            "Its owner can run keras.grant_model().",
            SqlState.NO_PRIVILEGE,
        )
    raise no_version(name)


def version_row(model: str | None, version: Version) -> spi.Row:
    """Its row of keras.versions."""
    return spi.query(
        "SELECT * FROM keras.versions WHERE model OPERATOR(pg_catalog.=) $1 "
        "AND version OPERATOR(pg_catalog.=) $2",
        (open_anchor(model_name(model)).shown, "text"),
        (version.number, "int4"),
    )[0]


def no_version(name: ModelName) -> PgKerasError:
    return PgKerasError(
        f"model {name} has no "
        + ("current version" if name.version is None else f"version {name.version}"),
        "See keras.versions. Name one as 'name@1', or make it current with keras.promote().",
        SqlState.NO_OBJECT,
    )


def find_anchor(name: ModelName) -> Anchor | None:
    with spi.explained(f"cannot look for model {name}", "The caller needs USAGE on its schema."):
        rows = spi.query(
            "SELECT * FROM keras._anchor(pg_catalog.to_regclass($1))", (name.sql, "text")
        )
    if not rows:
        return None
    row = rows[0]
    return Anchor(
        _in_schema(name, row["schema"]), row["id"], row["model"], row["is_owned"], row["is_plain"]
    )


def open_anchor(name: ModelName) -> Anchor:
    if anchor := find_anchor(name):
        return anchor
    raise PgKerasError(
        f"model {name} does not exist",
        "Check the name and the search_path. keras.models lists the models.",
        SqlState.NO_OBJECT,
    )


def require_owner(anchor: Anchor) -> Anchor:
    if not anchor.is_owned:
        raise PgKerasError(
            f"must be owner of model {anchor.name}",
            "Ask its owner, or use a name of your own.",
            SqlState.NO_PRIVILEGE,
        )
    if not anchor.is_plain:
        raise PgKerasError(
            f"{anchor.name.sql} is in the way of model {anchor.name}",
            "Rename it, or choose another name for the model.",
            SqlState.DUPLICATE_TABLE,
        )
    return anchor


def claim_model(typed: str | None) -> ModelName:
    """Checks, before any long work, that the caller can store a version under this name.

    As with CREATE TABLE, a name without a schema means the first schema on the path.
    """
    name = model_name(typed)
    if name.version is not None:
        raise PgKerasError(
            f"cannot write to version {name.version} of model {name}",
            "Versions never change. Give the name alone, to make a new one.",
        )
    name = _in_schema(name, output.in_schema(name.table).schema)
    if (name.table.schema or "").startswith("pg_temp"):
        raise PgKerasError(
            "cannot keep a model in a temporary schema",
            "Name another schema, and call keras.drop_model() afterwards.",
            SqlState.NOT_SUPPORTED,
        )
    if anchor := find_anchor(name):
        require_owner(anchor)
    with spi.rehearsal():
        if anchor:
            _hold(name)
        else:  # under a name of its own, or it would wait for a rival that has not yet committed
            _create(name, replace(name.table, name=f"pgkeras {os.getpid()}"))
    return name


def lock_model(name: ModelName) -> None:
    """Makes other writers of this model wait until the transaction ends. Readers go on."""
    spi.query(
        "SELECT pg_catalog.pg_advisory_xact_lock(pg_catalog.hashtextextended($1, 0))",
        (name.sql, "text"),
    )


def hold_anchor(name: ModelName, may_create: bool = True) -> Anchor:
    """The caller's own anchor, made if need be, which nobody else can now change or drop."""
    lock_model(name)
    try:
        if may_create and not find_anchor(name):
            _create(name, name.table)
    except PgKerasError as error:  # a rival's commit may show only once we try
        if error.sqlstate != SqlState.DUPLICATE_TABLE:
            raise
    anchor = require_owner(open_anchor(name))
    _hold(name)
    return anchor


def _create(name: ModelName, table: TableName) -> None:
    output.create(table, [], title=f"model {name}")


def _hold(name: ModelName) -> None:
    with spi.explained(f"cannot change model {name}", "Use a transaction that may write."):
        spi.query(f"DELETE FROM {name.sql} WHERE false")


def _in_schema(name: ModelName, schema: str | None) -> ModelName:
    table = replace(name.table, schema=schema)
    return ModelName(table, name.version, table.sql)
