"""The input of a scalar function, as one raw row."""

import binascii
import codecs
import math
import re
import struct
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from typing import Any

import numpy as np
import orjson

from pgkeras.db import spi
from pgkeras.db.media import read_media
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.model.pg_array import array_doubles
from pgkeras.model.shapes import show_shape
from pgkeras.tabular.columns import Column, Doubles, Form, Reading, Vocabulary

_SQL_ARRAY = re.compile(r"\s*\{[\s\d.,eE+{}-]*\d[\s{}]*")
_SPARSE_VECTOR = re.compile(r"\{(.*)\}/(\d+)")
_AS_INPUT = "Give a row, a JSON object, or an array of numbers."


class RowInput:
    def __init__(self, reading: Reading) -> None:
        self.reading, columns = reading, reading.columns
        self.raw = np.zeros((1, reading.width))
        self._names = [column.name for column in columns]
        self._converters = list(map(_converter, columns, reading.vocabularies))
        # Plain numbers go from JSON into the array by way of `struct`, which also rounds them.
        plain = (Form.NUMBER, Form.BOOLEAN)
        self._needed = [
            (at, self._converters[at]) for at, c in enumerate(columns) if c.form not in plain
        ]
        self._has_arrays = any(column.shape for column in columns)
        self._is_one_medium = len(columns) == 1 and columns[0].form in (Form.PROSE, Form.IMAGE)
        self._rounding = struct.Struct("=" + "".join("f" if c.is_single else "d" for c in columns))
        self._store = partial(struct.Struct(f"={len(columns)}d").pack_into, self.raw.data, 0)

    def read(self, document: str | None, numbers: bytes | None) -> list[Any] | None:
        """Fills `raw`, and returns each feature's value as it came. A NULL input gives None."""
        values = self._values(document, numbers)
        if values is not None and (self._has_arrays or not self._pack(values)):
            self._convert(values)
        return values

    @np.errstate(over="ignore")
    def read_matrix(
        self, numbers: np.ndarray, texts: Mapping[int, Sequence[str | None]]
    ) -> Doubles:
        """Many rows by position, of which some slots came as texts."""
        raw, reading = numbers.astype(np.float64), self.reading
        for column, span, convert in zip(
            reading.columns, reading.spans, self._converters, strict=True
        ):
            values: Sequence[Any] | None = texts.get(span.start)
            if values is None and column.form is Form.TEXT:
                values = list(map(_number_or_null, raw[:, span.start]))
            if values is not None:
                raw[:, span.start] = list(map(cache(convert), values))
            if column.is_single:
                raw[:, span] = raw[:, span].astype(np.float32)
        return raw

    def _values(self, document: str | None, numbers: bytes | None) -> list[Any] | None:
        if numbers is not None:
            return self._split(array_doubles(numbers))
        if (
            document is not None
            and self._is_one_medium
            and not isinstance(lone := _object_or_text(document), dict)
        ):
            return [lone]
        row = None if document is None else _parse(document)
        if not isinstance(row, dict):
            return None if row is None else self._split(_numbers(row, "the input"))
        try:
            return [row[name] for name in self._names]
        except KeyError:
            return [row[n] if n in row else _in_another_case(row, n) for n in self._names]

    def _pack(self, values: list[Any]) -> bool:
        numbers = [math.nan if value is None else value for value in values]
        for at, convert in self._needed:
            numbers[at] = convert(values[at])
        try:
            rounded = self._rounding.unpack(self._rounding.pack(*numbers))
        except (struct.error, OverflowError):
            return False
        self._store(*rounded)
        return True

    @np.errstate(all="ignore")
    def _convert(self, values: list[Any]) -> None:
        """Takes any spelling of a value, and names the column if one is at fault."""
        reading = self.reading
        parts = zip(reading.columns, reading.spans, self._converters, values, strict=True)
        for column, span, convert, value in parts:
            self.raw[0, span] = np.asarray(convert(value), "f4" if column.is_single else "f8")
        self.raw[np.isinf(self.raw)] = np.nan

    def _split(self, numbers: Doubles) -> list[Any]:
        reading = self.reading
        if any(column.form is Form.PROSE for column in reading.columns):
            raise PgKerasError("the model takes text, not only numbers", "Give a row or an object.")
        if len(numbers) != reading.width:
            raise PgKerasError(
                f"the input has {len(numbers)} values, but the model takes {reading.width}",
                f"Give a row, or an array of {excerpt(', '.join(self._names), 500)}.",
            )
        return [
            numbers[span] if column.shape else _number_or_null(numbers[span.start])
            for column, span in zip(reading.columns, reading.spans, strict=True)
        ]


def _parse(document: str) -> Any:
    try:
        return orjson.loads(document)
    except ValueError as error:
        if _SQL_ARRAY.fullmatch(document):
            return _parse(document.replace("{", "[").replace("}", "]"))
        raise PgKerasError(
            f"the input '{excerpt(document)}' is not JSON", _AS_INPUT, detail=f"{excerpt(error)}."
        ) from None


def _object_or_text(document: str) -> Any:
    """A lone text may come bare, or as JSON's string."""
    try:
        parsed = orjson.loads(document)
    except ValueError:
        return document
    return parsed if isinstance(parsed, dict | str) else document


def _medium(column: Column, vocabulary: Vocabulary | None, value: Any) -> Any:
    if isinstance(value, np.ndarray):  # pixels
        return value
    if not isinstance(value, str | None):
        raise _unlike(column, value)
    if column.form is Form.IMAGE and value is not None:
        try:  # bytea's text in either of its formats, or else base64
            if value.startswith("\\x"):
                value = bytes.fromhex(value[2:])
            else:
                value = (
                    codecs.escape_decode(value)[0] if "\\" in value else binascii.a2b_base64(value)
                )
        except ValueError:
            raise _unlike(column, value) from None
    return read_media(column, vocabulary, [value], lambda _: "the input")[0]


def _number_or_null(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _numbers(value: Any, what: str, column: Column | None = None) -> Doubles:
    """From nested lists, or from the text of one of pgvector's types."""
    try:
        if isinstance(value, str) and (sparse := _SPARSE_VECTOR.fullmatch(value)):
            array = np.zeros(min(int(sparse[2]), 1 << 24))
            for place, number in re.findall(r"(\d+):([^,]+)", sparse[1]):
                array[int(place) - 1] = float(number)
        else:
            array = np.array(orjson.loads(value) if isinstance(value, str) else value, np.float64)
    except (ValueError, TypeError, OverflowError, IndexError):
        raise PgKerasError(
            f"{what} is no array of numbers: {excerpt(value)}", _AS_INPUT, SqlState.WRONG_TYPE
        ) from None
    if column and array.shape not in (column.shape, (column.width,)):
        raise PgKerasError(
            f"{what} has shape {show_shape(array.shape)}, not {show_shape(column.shape)}",
            "Give arrays of the shape that the model was trained on.",
            SqlState.BAD_DATA,
        )
    return array.ravel()


def _in_another_case(row: dict[str, Any], name: str) -> Any:
    found = [value for key, value in row.items() if key.lower() == name.lower()]
    if len(found) != 1:
        raise PgKerasError(
            f'the input has no column "{name}", which is needed by the model',
            "keras.features() lists the columns. Give NULL for a value that is not known.",
            SqlState.NO_COLUMN,
        )
    return found[0]


def _converter(column: Column, vocabulary: Vocabulary | None) -> Callable[[Any], Any]:
    if column.form in (Form.PROSE, Form.IMAGE):
        return partial(_medium, column, vocabulary)
    if vocabulary is not None:
        return partial(_code, column, vocabulary)
    return partial({Form.ARRAY: _array, Form.MOMENT: _moment}.get(column.form, _number), column)


def _code(column: Column, vocabulary: Vocabulary, value: Any) -> int:
    if value is None or isinstance(value, str):
        return vocabulary[value]
    if isinstance(value, list | dict):
        raise _unlike(column, value)
    return vocabulary[orjson.dumps(value).decode().removesuffix(".0")]


def _array(column: Column, value: Any) -> Doubles:
    if value is None or (isinstance(value, list) and not value):
        return np.full(column.width, np.nan)
    return _numbers(value, f'column "{column.name}"', column)


def _moment(column: Column, value: Any) -> float:
    try:
        moment = datetime.fromisoformat(value)
    except (ValueError, TypeError):
        return _number(column, value)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _number(column: Column, value: Any) -> float:
    if value is None:
        return math.nan
    if isinstance(value, int | float) and column.form in (Form.NUMBER, Form.BOOLEAN, Form.MONEY):
        return float(value)
    if not isinstance(value, str) or "\0" in value:
        raise _unlike(column, value)
    error = _unlike(column, value)
    with spi.explained(error.message, error.hint):
        as_number = spi.kept_plan("SELECT keras._as_number($1, $2) AS number", "text", "text")
        number: float = as_number((value, column.form.value))[0]["number"]
    return number if math.isfinite(number) else math.nan


def _unlike(column: Column, value: Any) -> PgKerasError:
    return PgKerasError(
        f'column "{column.name}" holds {excerpt(repr(value))}, but the model takes {column.type}',
        "Cast it, or mend the value.",
        SqlState.WRONG_TYPE,
    )
