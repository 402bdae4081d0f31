"""What the catalog says about a column's type."""

from dataclasses import dataclass

from pgkeras.db import spi


@dataclass(frozen=True)
class SqlType:
    shown: str  # as pg_typeof() gives it
    declared: str  # for a column definition, with its modifier
    base: str  # without domains or modifier
    builtin: str | None  # pg_type.typname of the base type, if that is in pg_catalog
    category: str  # pg_type.typcategory of the base type
    element: str | None  # pg_type.typname of an array's elements, if they are numbers or booleans
    element_category: str


def sql_type(oid: int, modifier: int = -1) -> SqlType:
    row = spi.query(
        "SELECT $1::pg_catalog.regtype::pg_catalog.text AS shown, * FROM keras._type($1, $2)",
        (oid, "oid"),
        (modifier, "int4"),
    )[0]
    return SqlType(**row)
