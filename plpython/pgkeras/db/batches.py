"""Columns on their way from Python into a statement, in rows of type keras._batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgkeras.db import spi
from pgkeras.db.relations import SourceColumn
from pgkeras.model.pg_array import array_text

_DTYPES = {"int2": "i2", "int4": "i4", "int8": "i8", "float4": "f4", "float8": "f8"}


@dataclass(frozen=True)
class BatchColumn:
    name: str
    packed_as: str | None  # None travels as text
    type: str | None = None  # where that is another
    choices: Sequence[str] = ()  # the values are then places in this, from 1
    is_nullable: bool = False
    read_as: str = ""  # the SQL that gives its values


def kept_column(column: SourceColumn) -> BatchColumn:
    kind = column.type
    packed_as = kind.builtin if kind.builtin in _DTYPES else None
    read_as = column.sql if packed_as else f"{column.sql}::pg_catalog.text"
    return BatchColumn(column.name, packed_as, kind.declared, (), column.key != "primary", read_as)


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
        numbers += [np.asarray(items, _DTYPES[column.packed_as]).tobytes()] + [
            nulls
        ] * column.is_nullable
    return numbers, texts


def batch_query(columns: Sequence[BatchColumn], batches: str, *constants: str) -> str:
    """The SELECT that undoes `pack_batch`."""
    text_count = sum(column.packed_as is None for column in columns)
    inner, outer, numbers, texts = [], [], 0, 0
    for at, column in enumerate(columns):
        value = f"c{at}"
        if column.packed_as is None:
            texts += 1
            inner.append(
                f"pg_catalog.unnest(keras._share(texts, {texts}, {text_count})) AS {value}"
            )
        else:
            numbers += 1
            inner.append(
                f"pg_catalog.unnest(keras._{column.packed_as}_array(numbers[{numbers}])) AS {value}"
            )
            if column.is_nullable:  # a batch without NULLs has no flags, which unnest pads
                numbers += 1
                inner.append(
                    f"pg_catalog.unnest(keras._int2_array(numbers[{numbers}])) AS null{at}"
                )
                value = f"CASE WHEN null{at} OPERATOR(pg_catalog.=) 1 THEN NULL ELSE {value} END"
        if column.choices:
            value = f"({spi.literal(array_text(column.choices))}::{column.type}[])[{value}]"
        elif column.type:
            value = f"({value})::{column.type}"
        outer.append(f"{value} AS {spi.quote(column.name)}")
    return (
        f"SELECT {', '.join([*outer, *constants])} FROM (SELECT {', '.join(inner)} FROM {batches} "
        "WHERE keras._unless_failed(failure)) AS batch"
    )
