"""What a model has learned about its input columns, and the encoding that follows from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import accumulate, pairwise

import numpy as np

from pgkeras.model.shapes import Floats, Shape
from pgkeras.tabular.columns import Column, Doubles, Raw, Vocabulary

LIMIT = 100.0  # of a standardised value
_FLOAT32_LIMIT = 1e30
_FEW_VALUES = 64  # which Python goes through sooner than NumPy starts


class Kind(StrEnum):
    """The encoders."""

    NUMBER = "number"
    SKEWED = "skewed"
    RAW = "raw"
    BOOLEAN = "boolean"
    DATETIME = "datetime"
    ONE_HOT = "one_hot"
    EMBEDDING = "embedding"
    TEXT = "text"
    IMAGE = "image"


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
        is_text = self.column.is_coded
        return self.column, Vocabulary(self.column, self.categories) if is_text else None


class Encoder:
    """Turns raw rows into a network's input, all columns at once.

    The input holds, each in the order of the features: numbers, sines, cosines, one-hot values,
    marks for missing numbers, the codes for embeddings, and then each text's words or image's
    pixels.
    """

    def __init__(self, features: Sequence[Feature]) -> None:
        numbers, centre, factor, limit = list[int](), list[float](), list[float](), list[float]()
        skewed, marked, coded = list[int](), list[int](), list[int]()
        waves, one_hot = list[tuple[int, float]](), list[tuple[int, int]]()
        slot, self.bulky = 0, list[tuple[Feature, slice]]()
        for feature in features:
            width = feature.column.width
            if feature.kind in (Kind.TEXT, Kind.IMAGE):
                self.bulky.append((feature, slice(slot, slot + width)))
            elif feature.kind is Kind.ONE_HOT:
                one_hot += [(slot, code + 1) for code in range(len(feature.categories))]
            elif feature.kind is Kind.EMBEDDING:
                coded.append(slot)
            else:
                if feature.kind is Kind.SKEWED:
                    skewed += range(len(numbers), len(numbers) + width)
                numbers += range(slot, slot + width)
                centre += feature.centre * (width // len(feature.centre))
                factor += feature.factor * (width // len(feature.factor))
                limit += [_FLOAT32_LIMIT if feature.kind is Kind.RAW else LIMIT] * width
                waves += [(slot, 2 * np.pi / period) for period in feature.periods]
                marked += [slot] if feature.marks_missing else ()
            slot += width

        self._raw_width = slot
        self.smooth_count = len(numbers) + 2 * len(waves)
        self.flat_width = self.smooth_count + len(one_hot) + len(marked) + len(coded)
        self.width = self.flat_width + sum(feature.column.width for feature, _ in self.bulky)
        self.code_count = len(coded)
        self._numbers, self._skewed, self._marked, self._coded = (
            np.array(places, np.intp) for places in (numbers, skewed, marked, coded)
        )
        self._centre, self._factor, self._limit = np.array([[centre], [factor], [limit]])
        self._waves = np.array([slot for slot, _ in waves], np.intp)
        self._speeds = np.array([[speed for _, speed in waves]])
        self._one_hot = np.array([slot for slot, _ in one_hot], np.intp)
        self._hot_codes = np.array([[code for _, code in one_hot]], np.float64)

    @property
    def input_shapes(self) -> tuple[Shape, ...]:
        """Texts and images are each an input of their own."""
        flat = [(self.flat_width,)] if self.flat_width else []
        return (*flat, *(feature.column.shape for feature, _ in self.bulky))

    @np.errstate(all="ignore")
    def __call__(self, raw: Raw) -> Floats:
        """Columns of `raw` past the features' own are ignored."""
        encoded = np.empty((len(raw), self.width), np.float32)
        self.bind(np.ascontiguousarray(raw[:, : self._raw_width], np.float64), encoded)()
        return encoded

    def bind(self, raw: Doubles, encoded: Floats) -> Callable[[], None]:
        """A function that encodes what `raw` holds when it is called, with little else to do."""
        sizes = map(len, (self._numbers, self._waves, self._waves, self._one_hot, self._marked))
        bounds = accumulate([*sizes, self.code_count, *(f.column.width for f, _ in self.bulky)])
        parts = [encoded[:, start:stop] for start, stop in pairwise([0, *bounds])]
        numbers, sines, cosines, one_hot, marks, codes, *bulky = parts
        values = np.empty(numbers.shape)
        flat, all_numbers = values.reshape(-1), len(self._numbers) == self._raw_width
        is_small = flat.size <= _FEW_VALUES
        has_skewed, has_waves, has_one_hot, has_marks = (
            len(places) > 0 for places in (self._skewed, self._waves, self._one_hot, self._marked)
        )

        def encode() -> None:
            np.subtract(raw if all_numbers else raw.take(self._numbers, 1), self._centre, values)
            np.multiply(values, self._factor, values)
            if has_skewed:
                values[:, self._skewed] = 2 * np.arcsinh(values.take(self._skewed, 1) / 2)
            size = sum(map(abs, flat.tolist())) if is_small else abs(flat).max()
            if not size < LIMIT:  # or NaN
                values[~np.isfinite(values)] = 0
                np.minimum(np.maximum(values, -self._limit), self._limit, out=values)
            numbers[...] = values
            if has_waves:
                angles = raw.take(self._waves, 1) * self._speeds
                known = np.isfinite(angles)
                sines[...] = np.where(known, np.sin(angles), 0)
                cosines[...] = np.where(known, np.cos(angles), 0)
            if has_one_hot:
                one_hot[...] = raw.take(self._one_hot, 1) == self._hot_codes
            if has_marks:
                marks[...] = ~np.isfinite(raw.take(self._marked, 1))
            if self.code_count:
                codes[...] = raw.take(self._coded, 1)

        def encode_all() -> None:
            encode()
            for (feature, span), part in zip(self.bulky, bulky, strict=True):
                part[...] = (
                    raw[:, span] if feature.kind is Kind.TEXT else _scaled(feature, raw[:, span])
                )

        return encode_all if bulky else encode


def _scaled(feature: Feature, pixels: Doubles) -> Doubles:
    """A missing image is all 0."""
    centre, factor = (
        np.tile(x, feature.column.width // len(x)) for x in (feature.centre, feature.factor)
    )
    scaled: Doubles = (pixels - centre) * factor
    scaled[np.isnan(scaled[:, 0])] = 0
    return scaled
