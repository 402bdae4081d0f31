"""The raw elements of an array, for array_to_bytea."""

from pgkeras.db.boundary import sql_function
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.model.pg_array import read_header


@sql_function(needs=None)
def array_to_bytea(raw: bytes, element_bytes: int) -> bytes:
    if element_bytes < 0:
        raise PgKerasError(
            "the array's elements have no fixed width", "Cast it to real[].", SqlState.WRONG_TYPE
        )
    header = read_header(raw)
    if header.has_nulls:
        raise PgKerasError(
            "the array holds a NULL", "Replace it with a value.", SqlState.NULL_VALUE
        )
    return raw[header.data_start :]
