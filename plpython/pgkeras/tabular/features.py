"""What a model has learned about its input columns, and the encoding that follows from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from pgkeras.model.specs import Floats
from pgkeras.tabular.columns import Column, Form, Raw, Vocabulary

LIMIT = 100.0  # of a standardised value
_FLOAT32_LIMIT = 1e30
_PLAIN_SQUARES = LIMIT**2


class Kind(StrEnum):
    """The encoders."""

    NUMBER = "number"
    SKEWED = "skewed"
    RAW = "raw"
    BOOLEAN = "boolean"
    DATETIME = "datetime"
    ONE_HOT = "one_hot"
    EMBEDDING = "embedding"


@dataclass(frozen=True)
class Feature:
    column: Column
    kind: Kind
    # A number becomes (x - centre) * factor. An array has one pair for all, or one per element.
    centre: tuple[float, ...] = ()
    factor: tuple[float, ...] = ()
    periods: tuple[float, ...] = ()  # in seconds; each gives a sine and a cosine
    marks_missing: bool = False
    categories: tuple[str | None, ...] = ()  # the most common first

    @property
    def part(self) -> tuple[Column, Vocabulary | None]:
        is_text = self.column.form is Form.TEXT
        return self.column, Vocabulary(self.column, self.categories) if is_text else None


class Encoder:
    """Turns raw rows into a network's input, all columns at once.

    The input holds, each in the order of the features: numbers, sines, cosines, one-hot values,
    marks for missing numbers, and the codes for embeddings.
    """

    def __init__(self, features: Sequence[Feature]) -> None:
        numbers, centre, factor, limit = list[int](), list[float](), list[float](), list[float]()
        single, skewed, marked, coded = list[int](), list[int](), list[int](), list[int]()
        waves, one_hot = list[tuple[int, float]](), list[tuple[int, int]]()
        slot = 0
        for feature in features:
            width = feature.column.width
            if feature.kind is Kind.ONE_HOT:
                one_hot += [(slot, code + 1) for code in range(len(feature.categories))]
            elif feature.kind is Kind.EMBEDDING:
                coded.append(slot)
            else:
                places = range(len(numbers), len(numbers) + width)
                skewed += places if feature.kind is Kind.SKEWED else ()
                single += places if feature.column.type in ("real", "real[]") else ()
                numbers += range(slot, slot + width)
                centre += feature.centre * (width // len(feature.centre))
                factor += feature.factor * (width // len(feature.factor))
                limit += [_FLOAT32_LIMIT if feature.kind is Kind.RAW else LIMIT] * width
                waves += [(slot, 2 * np.pi / period) for period in feature.periods]
                marked += [slot] if feature.marks_missing else ()
            slot += width

        self.raw_width = slot
        self.number_count = len(numbers)
        self.smooth_count = len(numbers) + 2 * len(waves)
        self.width = self.smooth_count + len(one_hot) + len(marked) + len(coded)
        self.code_count = len(coded)
        self._numbers, self._single, self._skewed, self._marked, self._coded = map(
            _index, (numbers, single, skewed, marked, coded)
        )
        self._centre, self._factor, self._limit = np.array([[centre], [factor], [limit]])
        self._waves = _index([slot for slot, _ in waves])
        self._speeds = np.array([speed for _, speed in waves])
        self._one_hot = _index([slot for slot, _ in one_hot])
        self._hot_codes = np.array([code for _, code in one_hot], np.float32)

    @np.errstate(all="ignore")
    def __call__(self, raw: Raw) -> Floats:
        """Columns of `raw` past the features' own are ignored."""
        parts = [] if self._numbers is None else [self._standardised(raw[:, self._numbers])]
        if self._waves is not None:
            angles = raw[:, self._waves] * self._speeds
            parts.append(np.nan_to_num(np.hstack([np.sin(angles), np.cos(angles)]), copy=False))
        if self._one_hot is not None:
            parts.append(raw[:, self._one_hot] == self._hot_codes)
        if self._marked is not None:
            parts.append(~np.isfinite(raw[:, self._marked]))
        if self._coded is not None:
            parts.append(raw[:, self._coded])
        if len(parts) == 1:
            return np.ascontiguousarray(parts[0], np.float32)
        return np.concatenate(parts, axis=1, dtype=np.float32)

    def _standardised(self, numbers: Raw) -> Raw:
        values = numbers.astype(np.float64)
        if self._single is not None and numbers.dtype != np.float32:  # JSON gives decimal digits
            values[:, self._single] = values[:, self._single].astype(np.float32)
        values -= self._centre
        values *= self._factor
        if self._skewed is not None:
            values[:, self._skewed] = 2 * np.arcsinh(values[:, self._skewed] / 2)
        if not np.vdot(values, values) < _PLAIN_SQUARES and not (
            values.min() > -LIMIT and values.max() < LIMIT
        ):
            values[~np.isfinite(values)] = 0
            np.clip(values, -self._limit, self._limit, out=values)
        return values


def _index(places: list[int]) -> slice | np.ndarray | None:
    """A slice where one will do, since that copies nothing."""
    if not places:
        return None
    whole = slice(places[0], places[0] + len(places))
    return whole if places == list(range(whole.start, whole.stop)) else np.array(places)
