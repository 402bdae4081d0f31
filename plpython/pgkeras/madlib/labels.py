"""Encodes labels for packing: a scalar as one of its classes, an array as it stands."""

from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgkeras.db import spi
from pgkeras.db.source import ArrayReader, Chunk, Expression
from pgkeras.db.tables import Table
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.madlib.encoding import ClassValues, Encoding, Label, class_values_type
from pgkeras.model.shapes import Floats, Shape

MAX_CLASSES = 100_000
_MAX_FRACTIONAL_CLASSES = 100
_AS_TARGET = "To predict it as a number, pack ARRAY[{}] instead."
_KINDS = {"E": "S"}  # an enum's labels are text


class ArrayLabel:
    """Whole numbers are stored as int16, and any others as float32."""

    def __init__(self, expression: Expression, table: Table) -> None:
        self.expression = expression
        self._reader = ArrayReader(expression, table)
        self.sql = self._reader.sql
        self.dtype: np.dtype[Any] = np.dtype("<i2")

    @property
    def shape(self) -> Shape:
        return self._reader.shape

    @property
    def label(self) -> Label:
        return Label(self.expression.text, None, self.expression.type.base)

    def read(self, chunk: Chunk, position: int) -> Floats:
        values = self._reader.read(chunk, position)
        if not np.array_equal(values, np.clip(np.rint(values), -(2**15), 2**15 - 1)):
            self.dtype = np.dtype("<f4")
        return values

    def learn(self, wanted_width: int | None, rows: int) -> None:
        if wanted_width not in (None, self.shape[-1]):
            raise PgKerasError(
                f'num_classes gives {wanted_width} for "{self.expression.text}", '
                f"but its arrays are {self.shape[-1]} wide",
                "An array label is already encoded, so leave its entry NULL.",
            )

    def follow(self, training: Encoding, position: int, source: Table) -> None:
        if (classes := training.labels[position].classes) is not None:
            raise _not_a_subset(self.expression, "arrays", classes, source, training)

    def encode(self, values: Floats) -> NDArray[Any]:
        return values.astype(self.dtype)


class ClassLabel:
    """Values are numbered as they are first seen, and put in order once all are known."""

    dtype = np.dtype("<i2")

    def __init__(self, expression: Expression) -> None:
        self.expression = expression
        self.sql = expression.as_text
        self._codes: dict[str | None, int] = {}

    @property
    def shape(self) -> Shape:
        return (len(self.label.class_values or ()),)

    def read(self, chunk: Chunk, position: int) -> Floats:
        codes = self._codes
        numbered = [codes.setdefault(text, len(codes)) for text in chunk.column(position)]
        if len(codes) > MAX_CLASSES:
            raise PgKerasError(
                f'"{self.expression.text}" has more than {MAX_CLASSES} classes',
                _AS_TARGET.format(self.expression.text),
                SqlState.OVER_LIMIT,
            )
        return np.array(numbered, np.float32)[:, None]

    def learn(self, wanted_width: int | None, rows: int) -> None:
        item, kind, seen = self.expression.text, self.expression.type, list(self._codes)
        self._positions = np.array(_ranks(seen, None if kind.category == "S" else kind.base))
        by_position = dict(zip(self._positions.tolist(), seen, strict=True))
        classes = [by_position[at] for at in range(len(by_position))]
        if wanted_width is None:
            self._refuse_measurements(classes, rows)
        elif wanted_width < len(classes):
            raise PgKerasError(
                f'num_classes gives {wanted_width} for "{item}", but it has {len(classes)} classes',
                "Give at least that many, counting NULL as a class.",
            )
        padding = [None] * ((wanted_width or 0) - len(classes))
        self.label = Label(item, classes + padding, f"{kind.base}[]")

    def follow(self, training: Encoding, position: int, source: Table) -> None:
        model, seen, ours = training.labels[position], list(self._codes), self.expression.type
        theirs = class_values_type(training.summary, model.item)
        classes = model.classes
        kind = theirs and _KINDS.get(theirs.element_category, theirs.element_category)
        if classes is None or kind != _KINDS.get(ours.category, ours.category):
            raise _not_a_subset(self.expression, seen, classes or "arrays", source, training)
        compared_as = {"S": None, "N": "pg_catalog.numeric"}.get(kind or "", ours.base)
        if ours.builtin == "money":
            compared_as = ours.base
        ranks = _ranks(classes + seen, compared_as)
        known = {rank: at for at, rank in enumerate(ranks[: len(classes)])}
        if not known.keys() >= set(ranks):
            raise _not_a_subset(self.expression, seen, classes, source, training)
        self._positions = np.array([known[rank] for rank in ranks[len(classes) :]])
        self.label = Label(self.expression.text, model.class_values, model.values_type)

    def encode(self, values: Floats) -> NDArray[Any]:
        one_hot = np.zeros((len(values), *self.shape), self.dtype)
        one_hot[np.arange(len(values)), self._positions[values[:, 0].astype(np.intp)]] = 1
        return one_hot

    def _refuse_measurements(self, classes: ClassValues, rows: int) -> None:
        """Many different fractions are a quantity, which classes would silently ruin."""
        many = len(classes) > min(_MAX_FRACTIONAL_CLASSES, rows / 2)
        if many and self.expression.type.builtin in ("float4", "float8", "numeric"):
            numbers = (Decimal(text) for text in classes if text)
            if any(number.is_finite() and number != number.to_integral() for number in numbers):
                raise PgKerasError(
                    f'"{self.expression.text}" has {len(classes)} different values, with fractions',
                    _AS_TARGET.format(self.expression.text) + " For classes, give num_classes.",
                )


def label_encoder(expression: Expression, table: Table) -> ArrayLabel | ClassLabel:
    if expression.type.category == "A":
        return ArrayLabel(expression, table)
    with spi.explained(
        f'the values of "{expression.text}" cannot be put in order', "Cast the label to text."
    ):
        _ranks([], expression.type.base)
    return ClassLabel(expression)


def _ranks(texts: ClassValues, sql_type: str | None) -> list[int]:
    """Each value's place, from 0, with NULL first. Equal values, as 1.0 and 1, share one."""
    if sql_type is None:  # text goes by the code points of its quoted form, whatever the collation
        ordered = sorted(set(texts), key=lambda text: "" if text is None else spi.literal(text))
        places = {text: place for place, text in enumerate(ordered)}
        return [places[text] for text in texts]
    rows = spi.query(
        f"SELECT pg_catalog.dense_rank() OVER (ORDER BY value::{sql_type} NULLS FIRST) AS rank "
        "FROM pg_catalog.unnest($1) WITH ORDINALITY AS given(value, place) ORDER BY place",
        (texts, "text[]"),
    )
    return [row["rank"] - 1 for row in rows]


def _not_a_subset(
    label: Expression, found: object, classes: object, source: Table, training: Encoding
) -> PgKerasError:
    return PgKerasError(
        f'the labels "{label.text}" of table {source} are not among the classes in '
        f"{training.summary}",
        "Leave out the rows of other classes, and give the label the type that training had.",
        SqlState.BAD_DATA,
        f"Found {excerpt(found, 500)} of type {label.type.shown}; "
        f"training had {excerpt(classes, 500)}.",
    )
