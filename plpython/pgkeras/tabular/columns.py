"""A column as numbers. Raw rows are a matrix with a slot for each number, and NaN for NULL."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from enum import StrEnum
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

import numpy as np

from pgkeras.model.shapes import Shape

Raw: TypeAlias = np.ndarray[Any, np.dtype[np.floating[Any]]]
Doubles: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Mask: TypeAlias = np.ndarray[Any, np.dtype[np.bool_]]

INTEGER_TYPES = ("smallint", "integer", "bigint")
NUMBER_TYPES = (*INTEGER_TYPES, "real", "double precision", "numeric")
MAX_TRACKED_VALUES = 250_000  # of one text column
MAX_CATEGORY_CHARACTERS = 256
CORRUPT = -1  # the pixels of an image that could not be decoded
OTHER = 0  # the code of a text that is not in a vocabulary


class Form(StrEnum):
    """What a column's slots hold."""

    NUMBER = "number"
    BOOLEAN = "boolean"  # 0 or 1
    MONEY = "money"
    MOMENT = "moment"  # seconds since 1970 in UTC; a value without a zone counts as UTC
    TIME = "time"  # seconds since midnight
    INTERVAL = "interval"  # seconds
    ARRAY = "array"
    TEXT = "text"  # a code in a vocabulary
    PROSE = "prose"  # the codes of a text's different words, and then zeros
    IMAGE = "image"  # pixels from 0 to 255, by height, width and channel
    HASH = "hash"  # 24 bits, which only tell values apart


@dataclass(frozen=True)
class Column:
    name: str
    form: Form
    type: str  # as SQL names it, without domains
    shape: Shape = ()
    may_be_corrupt: bool = False  # only while training reads it

    @property
    def is_coded(self) -> bool:
        return self.form in (Form.TEXT, Form.PROSE)

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    @property
    def is_single(self) -> bool:
        """Whether training saw it as float32, so that any other input is rounded to that."""
        return self.type in ("real", "real[]") and self.form is not Form.TEXT

    def canonical(self, text: str) -> str:
        """One spelling for values that the column's type takes as equal."""
        if self.type in NUMBER_TYPES:
            try:
                number = Decimal(text)
            except InvalidOperation:
                return text
            if not number.is_finite() or abs(number.adjusted()) > MAX_CATEGORY_CHARACTERS:
                return text
            plain = f"{number:f}" if number else "0"
            return plain.rstrip("0").rstrip(".") if "." in plain else plain
        if self.type == "character":
            return text.rstrip(" ")
        return text.lower() if self.type == "uuid" or self.type.endswith(".citext") else text


class Vocabulary(dict[str | None, int]):
    """Codes from 1 for texts and NULL. Without `known` values, it takes in all that it meets."""

    def __init__(
        self,
        column: Column,
        known: Iterable[str | None] | None = None,
        characters: int | None = MAX_CATEGORY_CHARACTERS,
    ) -> None:
        self._column = column
        self.characters = characters
        self._grows = known is None
        self.texts = list(known or ())
        super().__init__((text, code) for code, text in enumerate(self.texts, 1))

    def __missing__(self, text: str | None) -> int:
        canonical = text and self._column.canonical(text)[: self.characters]
        code = self.get(canonical, OTHER)
        if code == OTHER and self._grows and len(self.texts) < MAX_TRACKED_VALUES:
            self.texts.append(canonical)
            code = self[canonical] = len(self.texts)
        # Other spellings are kept too, while that costs little.
        if len(self) < 2 * len(self.texts) and len(text or "") <= MAX_CATEGORY_CHARACTERS:
            self[text] = code
        return code

    def codes_of(self, texts: Sequence[str | None]) -> list[int] | None:
        """By the codes of another vocabulary with these texts. None means that they stay."""
        if self._grows and not self.texts:
            self.texts += texts
            self.update((text, code) for code, text in enumerate(texts, 1))
            return None
        return [OTHER, *map(self.__getitem__, texts)]


class Reading:
    """Columns to read into one matrix, and the vocabularies that their texts go through."""

    def __init__(self, parts: Sequence[tuple[Column, Vocabulary | None]]) -> None:
        self.columns = [column for column, _ in parts]
        self.vocabularies = [vocabulary for _, vocabulary in parts]
        bounds = [0, *accumulate(column.width for column in self.columns)]
        self.spans = [slice(*pair) for pair in pairwise(bounds)]
        self.width = bounds[-1]

    def without_last(self, count: int) -> "Reading":
        parts = list(zip(self.columns, self.vocabularies, strict=True))
        return Reading(parts[: len(parts) - count])

    def coder(self, position: int) -> Callable[[str | None], int]:
        vocabulary = self.vocabularies[position]
        assert vocabulary is not None
        return vocabulary.__getitem__

    def texts(self, position: int) -> list[str | None]:
        """What the codes from 1 stand for."""
        vocabulary = self.vocabularies[position]
        return [] if vocabulary is None else vocabulary.texts


def growing(column: Column, is_target: bool = False) -> tuple[Column, Vocabulary | None]:
    characters = None if is_target else MAX_CATEGORY_CHARACTERS
    return column, Vocabulary(column, None, characters) if column.is_coded else None
