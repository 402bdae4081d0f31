"""The input of a scalar function, as one raw row."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np

from pgkeras.db import spi
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.model.pg_array import read_header
from pgkeras.model.specs import show_shape
from pgkeras.tabular.columns import Column, Doubles, Form, Reading, Vocabulary

_decode = json.JSONDecoder().decode
_SQL_ARRAY = re.compile(r"\s*\{[\s\d.,eE+{}-]*\d[\s{}]*")
_SPARSE_VECTOR = re.compile(r"\{(.*)\}/(\d+)")
_AS_INPUT = "Give a row, a JSON object, or an array of numbers."


class RowInput:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._names = [column.name for column in reading.columns]
        self._has_arrays = any(column.form is Form.ARRAY for column in reading.columns)
        self._converters = [
            (at, _converter(column, vocabulary))
            for at, (column, vocabulary) in enumerate(
                zip(reading.columns, reading.vocabularies, strict=True)
            )
        ]
        plain = (Form.NUMBER, Form.BOOLEAN)  # NumPy takes these as JSON gives them
        self._needed = [c for c in self._converters if reading.columns[c[0]].form not in plain]

    def values(self, document: str | None, numbers: bytes | None) -> list[Any] | None:
        """One for each feature, or None for a NULL input."""
        if numbers is not None:
            return self._split(_array_values(numbers))
        row = None if document is None else _parse(document)
        if row is None:
            return None
        if not isinstance(row, dict):
            return self._split(_numbers(row, "the input"))
        try:
            return list(map(row.__getitem__, self._names))
        except KeyError:
            return [
                row[name] if name in row else _in_another_case(row, name) for name in self._names
            ]

    def raw(self, values: list[Any]) -> Doubles:
        with suppress(ValueError, TypeError, OverflowError):
            raw = self._convert(values, self._needed)
            if raw.shape == (1, self._reading.width):
                return raw
        return self._convert(values, self._converters)  # which names the column at fault

    def _convert(self, values: list[Any], converters: list[tuple[int, Any]]) -> Doubles:
        if converters:
            values = values.copy()
            for at, convert in converters:
                values[at] = convert(values[at])
        if self._has_arrays:
            return np.hstack([np.array(value, np.float64) for value in values])[None]
        return np.array([values], np.float64)

    def _split(self, numbers: Doubles) -> list[Any]:
        reading = self._reading
        if len(numbers) != reading.width:
            raise PgKerasError(
                f"the input has {len(numbers)} values, but the model takes {reading.width}",
                f"Give a row, or an array of {excerpt(', '.join(self._names), 500)}.",
            )
        return [
            numbers[span] if column.form is Form.ARRAY else _number_or_null(numbers[span.start])
            for column, span in zip(reading.columns, reading.spans, strict=True)
        ]


def _parse(document: str) -> Any:
    try:
        return _decode(document)
    except (ValueError, RecursionError) as error:
        if _SQL_ARRAY.fullmatch(document):
            return _parse(document.replace("{", "[").replace("}", "]"))
        raise PgKerasError(
            f"the input '{excerpt(document)}' is not JSON", _AS_INPUT, detail=f"{excerpt(error)}."
        ) from None


def _array_values(raw: bytes) -> Doubles:
    header = read_header(raw)
    values = np.frombuffer(
        raw, np.float64, header.value_count * bool(header.shape), header.data_start
    )
    if header.present is None:
        return values
    filled = np.full(len(header.present), np.nan)
    filled[header.present] = values
    return filled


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
            array = np.array(_decode(value) if isinstance(value, str) else value, np.float64)
    except (ValueError, TypeError, OverflowError, IndexError, RecursionError):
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
    if vocabulary is not None:
        return partial(_code, column, vocabulary)
    return partial({Form.ARRAY: _array, Form.MOMENT: _moment}.get(column.form, _number), column)


def _code(column: Column, vocabulary: Vocabulary, value: Any) -> int:
    if value is None or isinstance(value, str):
        return vocabulary[value]
    if isinstance(value, list | dict):
        raise _unlike(column, value)
    return vocabulary[json.dumps(value).removesuffix(".0")]


def _array(column: Column, value: Any) -> Doubles:
    if value is None or (isinstance(value, list) and not value):
        return np.full(column.width, np.nan)
    return _numbers(value, f'column "{column.name}"', column)


def _moment(column: Column, value: Any) -> float | None:
    try:
        moment = datetime.fromisoformat(value)
    except (ValueError, TypeError):
        return _number(column, value)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _number(column: Column, value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, int | float) and column.form in (Form.NUMBER, Form.BOOLEAN, Form.MONEY):
        return float(value) if abs(value) < 1e308 else None
    if not isinstance(value, str) or "\0" in value:
        raise _unlike(column, value)
    error = _unlike(column, value)
    with spi.explained(error.message, error.hint):
        as_number = spi.kept_plan("SELECT keras._as_number($1, $2) AS number", "text", "text")
        number: float = as_number((value, column.form.value))[0]["number"]
    return number


def _unlike(column: Column, value: Any) -> PgKerasError:
    return PgKerasError(
        f'column "{column.name}" holds {excerpt(repr(value))}, but the model takes {column.type}',
        "Cast it, or mend the value.",
        SqlState.WRONG_TYPE,
    )
