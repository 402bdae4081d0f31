"""A Parquet file, whose columns have their types already."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from pgkeras.errors import PgKerasError

_TYPES = {
    "boolean": ["bool"],
    "smallint": ["int8", "int16", "uint8"],
    "integer": ["int32", "uint16"],
    "bigint": ["int64", "uint32"],
    "numeric": ["uint64", "decimal32", "decimal64", "decimal128", "decimal256"],
    "real": ["float", "halffloat"],
    "double precision": ["double"],
    "text": ["string", "large_string", "string_view", "null"],
    "bytea": ["binary", "large_binary", "binary_view", "fixed_size_binary"],
    "date": ["date32", "date64"],
    "time": ["time32", "time64"],
    "timestamp": ["timestamp"],
    "interval": ["duration"],
}
_BY_ARROW_NAME = {name: kind for kind, names in _TYPES.items() for name in names}
_LISTED = ("boolean", "smallint", "integer", "bigint", "real", "double precision")
_BATCH_BYTES = 8 << 20


class ParquetFile:
    def __init__(self, path: Path) -> None:
        self._file = pq.ParquetFile(path, buffer_size=_BATCH_BYTES, pre_buffer=False)
        self.names: list[str] = self._file.schema_arrow.names
        self.types = list(map(_sql_type, self._file.schema_arrow.types))
        self.rows: int = self._file.metadata.num_rows
        self.notes, self.date_order = list[str](), "ISO"
        self._batch_rows = min(65_536, _BATCH_BYTES * self.rows // path.stat().st_size + 1)

    def tables(self) -> Iterator[pa.Table]:
        for batch in self._file.iter_batches(self._batch_rows):
            yield pa.Table.from_arrays(list(map(_for_csv, batch.columns, self.types)), self.names)


def _sql_type(kind: pa.DataType) -> str:
    if types.is_dictionary(kind):
        return _sql_type(kind.value_type)
    if types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind):
        return f"{item}[]" if (item := _sql_type(kind.value_type)) in _LISTED else "jsonb"
    if types.is_nested(kind):
        return "jsonb"
    if types.is_timestamp(kind) and kind.tz:
        return "timestamptz"
    if str(kind) == "extension<arrow.uuid>":
        return "uuid"
    if found := _BY_ARROW_NAME.get(str(kind).partition("[")[0].partition("(")[0]):
        return found
    raise PgKerasError(f"a column has type {kind}, which has no counterpart", "Convert it first.")


def _for_csv(column: pa.Array, kind: str) -> pa.Array:
    def each(convert: Any) -> pa.Array:
        return pa.array(
            [None if x is None else convert(x) for x in column.to_pylist()], pa.string()
        )

    if kind.endswith("[]"):
        items = pc.binary_join(column.cast(pa.list_(pa.string())), ",")
        if column.flatten().null_count:
            return each(lambda row: "{" + ",".join(map(str, row)).replace("None", "NULL") + "}")
        return pc.binary_join_element_wise("{", items, "}", "")
    if kind == "jsonb":
        return each(lambda value: orjson.dumps(value, str).decode())
    if kind == "bytea":
        return each(lambda value: f"\\x{value.hex()}")
    if kind == "interval":
        return each(lambda value: f"{value.days} days {value.seconds}.{value.microseconds:06} s")
    if kind == "timestamptz":
        return column.cast(pa.timestamp(column.type.unit, "UTC"))
    return each(str) if kind == "uuid" else column.cast(pa.string())
