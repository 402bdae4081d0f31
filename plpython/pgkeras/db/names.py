"""Table and column names as users type them."""

import re
from dataclasses import dataclass

from pgkeras.db import spi
from pgkeras.errors import PgKerasError, SqlState, excerpt

MAX_NAME_BYTES = 63
_IDENTIFIER = re.compile(r'"(?:[^"]|"")+"|[^\W\d][\w$]*')
_QUOTING = "Write it as in SQL, in double quotes if it has capitals or special characters."


@dataclass(frozen=True)
class TableName:
    typed: str
    schema: str | None
    name: str

    @property
    def sql(self) -> str:
        return ".".join(spi.quote(part) for part in (self.schema, self.name) if part)

    def companion(self, suffix: str) -> "TableName":
        typed = self.typed.strip()
        typed = f'{typed[:-1]}{suffix}"' if typed.endswith('"') else typed + suffix
        return TableName(typed, self.schema, self.name + suffix)


def input_name(typed: str | None, argument: str) -> TableName:
    if typed is None or not typed.strip():
        raise PgKerasError("NULL/empty input table name", f"Give a table as {argument}.")
    return parse_name(typed)


def output_name(typed: str | None, argument: str) -> TableName:
    if typed is None or typed.strip().lower() in ("", "null"):
        raise PgKerasError("NULL/empty output table name", f"Give a new name as {argument}.")
    return parse_name(typed)


def column_name(item: str, suffix: str = "") -> str:
    """The column that stores a list item: an identifier's name, or else the item's own text."""
    return shortened(identifier(item) or item, suffix)


def shortened(name: str, suffix: str) -> str:
    if _size(name + suffix) <= MAX_NAME_BYTES:
        return name + suffix
    import hashlib  # which a first prediction can do without

    # The server would cut such names to the same 63 bytes, so a digest keeps them apart.
    ending = f"_{hashlib.sha256(name.encode()).hexdigest()[:8]}{suffix}"
    return name.encode()[: MAX_NAME_BYTES - _size(ending)].decode(errors="ignore") + ending


def identifier(item: str) -> str | None:
    """The name that the text stands for, if it is a single identifier."""
    return _parts(item)[0] if _IDENTIFIER.fullmatch(item) else None


def parse_name(typed: str, noun: str = "table") -> TableName:
    message = f"invalid {noun} name '{excerpt(typed)}'"
    with spi.explained(message, _QUOTING):
        *schemas, name = _parts(typed)
    if len(schemas) > 1:
        raise PgKerasError(message, f"Write {noun} or schema.{noun}.", SqlState.BAD_NAME)
    return TableName(typed, schemas[0] if schemas else None, name)


def _parts(text: str) -> list[str]:
    return list(spi.scalar("SELECT pg_catalog.parse_ident($1)", (text, "text")))


def _size(name: str) -> int:
    return len(name.encode())
