"""Finds a named model, with the caller's rights checked anew at every call."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple

from pgkeras.db import spi
from pgkeras.db.boundary import admit
from pgkeras.db.names import MAX_NAME_BYTES, TableName, parse_name
from pgkeras.errors import PgKerasError, SqlState, excerpt

_SUFFIX = "$model"
_ANCHOR = "anchor OPERATOR(pg_catalog.=) (SELECT pg_catalog.to_regclass($1)::pg_catalog.oid)"
_CURRENT = f"SELECT * FROM keras._current_versions WHERE {_ANCHOR}"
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

    @cached_property
    def look_up(self) -> Callable[[], Sequence[spi.Row]]:
        """One indexed query, which finds nothing unless the caller may use the model."""
        if self.version is None:
            return partial(spi.kept_plan(_CURRENT, "text"), (self.sql,))
        return partial(spi.kept_plan(_NUMBERED, "text", "int4"), (self.sql, self.version))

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
    rows = name.look_up()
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
        in_schema(name, row["schema"]), row["id"], row["model"], row["is_owned"], row["is_plain"]
    )


def open_anchor(name: ModelName) -> Anchor:
    if anchor := find_anchor(name):
        return anchor
    raise PgKerasError(
        f"model {name} does not exist",
        "Check the name and the search_path. keras.models lists the models.",
        SqlState.NO_OBJECT,
    )


def in_schema(name: ModelName, schema: str | None) -> ModelName:
    table = replace(name.table, schema=schema)
    return ModelName(table, name.version, table.sql)
