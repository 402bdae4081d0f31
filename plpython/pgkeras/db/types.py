"""What the catalog says about a column's type."""

from dataclasses import dataclass

from pgkeras.db import spi
from pgkeras.tabular.columns import NUMBER_TYPES, Form

_FORMS = dict.fromkeys(NUMBER_TYPES, Form.NUMBER) | {
    "boolean": Form.BOOLEAN,
    "money": Form.MONEY,
    "date": Form.MOMENT,
    "timestamp without time zone": Form.MOMENT,
    "timestamp with time zone": Form.MOMENT,
    "time without time zone": Form.TIME,
    "time with time zone": Form.TIME,
    "interval": Form.INTERVAL,
    "uuid": Form.TEXT,
    '"char"': Form.TEXT,
}


@dataclass(frozen=True)
class SqlType:
    shown: str  # as pg_typeof() gives it
    declared: str  # for a column definition, with its modifier
    base: str  # without domains or modifier
    builtin: str | None  # pg_type.typname of the base type, if that is in pg_catalog
    category: str  # pg_type.typcategory of the base type
    element: str | None  # pg_type.typname of an array's elements, if they are numbers or booleans
    element_category: str
    portable: str  # the base type, named so that no search_path matters

    @property
    def is_vector(self) -> bool:
        """Whether it is one of pgvector's."""
        return self.category == "U" and self.portable.endswith(
            (".vector", ".halfvec", ".sparsevec")
        )

    @property
    def form(self) -> Form | None:
        """None where no encoder reads it."""
        if self.element or self.is_vector:
            return Form.ARRAY
        return Form.TEXT if self.category in ("S", "E") else _FORMS.get(self.portable)


def sql_type(oid: int, modifier: int = -1) -> SqlType:
    row = spi.query(
        "SELECT $1::pg_catalog.regtype::pg_catalog.text AS shown, * FROM keras._type($1, $2)",
        (oid, "oid"),
        (modifier, "int4"),
    )[0]
    return SqlType(**row)


def type_named(name: str) -> SqlType:
    return sql_type(spi.scalar("SELECT $1::pg_catalog.regtype::pg_catalog.oid", (name, "text")))
