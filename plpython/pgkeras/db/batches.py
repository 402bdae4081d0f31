"""Columns on their way from Python into a statement, in rows of type keras._batch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgkeras.db import spi
from pgkeras.db.relations import SourceColumn

_DTYPES = {"int2": "i2", "int4": "i4", "int8": "i8", "float4": "f4", "float8": "f8"}


@dataclass(frozen=True)
class BatchColumn:
    packed_as: str | None  # None travels as text
    gives: Mapping[str, Callable[[str], str]]  # columns by name, as SQL around the value sent
    is_nullable: bool = False
    array: str | None = None  # the SQL of values that never left the statement
    width: int = 0  # of each value, if that is an array of float4


def cast_to(kind: str) -> Callable[[str], str]:
    return lambda value: f"({value})::{kind}"


def kept_column(column: SourceColumn, array: str | None = None) -> tuple[str, BatchColumn]:
    """The SQL that reads it, and its way back."""
    kind = column.type
    packed_as = kind.builtin if kind.builtin in _DTYPES else None
    sql = f"{column.sql}::pg_catalog.{packed_as or 'text'}"
    return sql, BatchColumn(
        packed_as, {column.name: cast_to(kind.declared)}, column.key != "primary", array
    )


def pack_batch(
    columns: Sequence[BatchColumn], values: Sequence[Any]
) -> tuple[list[bytes], list[str | None]]:
    numbers, texts = list[bytes](), list[str | None]()
    for column, items in zip(columns, values, strict=True):
        if column.packed_as is None:
            texts += items
            continue
        nulls = b""
        if column.is_nullable and None in items:
            nulls = np.array([item is None for item in items], np.int16).tobytes()
            items = [0 if item is None else item for item in items]
        numbers.append(np.asarray(items, _DTYPES[column.packed_as]).tobytes())
        numbers += [nulls] * column.is_nullable
    return numbers, texts


def batch_query(columns: Sequence[BatchColumn], batches: str, *constants: str) -> str:
    """The SELECT that undoes `pack_batch`."""
    text_count = sum(not (column.packed_as or column.array) for column in columns)
    arrays, outer, numbers, texts = list[str](), list[str](), 0, 0
    for column in columns:
        value = f"c{len(arrays)}"
        if column.array:
            arrays.append(_each(column.array))
        elif column.packed_as is None:
            texts += 1
            arrays.append(_each(f"keras._nth_run(texts, {texts}, {text_count})"))
        else:
            numbers += 1
            kind, data = column.packed_as, f"numbers[{numbers}]"
            rows = f"keras._float4_rows({data}, {column.width})"
            arrays.append(rows if column.width else _each(f"keras._{kind}_array({data})"))
            if column.is_nullable:  # a batch without NULLs has no flags, which unnest pads
                numbers += 1
                value = (
                    f"CASE WHEN c{len(arrays)} OPERATOR(pg_catalog.=) 1 THEN NULL ELSE {value} END"
                )
                arrays.append(_each(f"keras._int2_array(numbers[{numbers}])"))
        outer += [f"{sql(value)} AS {spi.quote(name)}" for name, sql in column.gives.items()]
    inner = ", ".join(f"{array} AS c{at}" for at, array in enumerate(arrays))
    return (
        f"SELECT {', '.join([*outer, *constants])} "
        f"FROM (SELECT {inner} FROM {batches} WHERE keras._unless_failed(failure)) AS batch"
    )


def _each(array: str) -> str:
    return f"pg_catalog.unnest({array})"
