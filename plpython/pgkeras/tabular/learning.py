"""Chooses and fits each column's encoder, from the training rows alone."""

import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pgkeras.model.shapes import Floats
from pgkeras.tabular.columns import INTEGER_TYPES, OTHER, Column, Doubles, Form, Raw
from pgkeras.tabular.features import Feature, Kind

MAX_CATEGORIES = 100_000  # the rarest beyond these count as unseen
MAX_ONE_HOT = 100
MAX_WORDS = 50_000
CLOCKS = (Form.MOMENT, Form.TIME)
_ONE_HOT_BY_DEFAULT = 48
_SKEWED_FROM = 8  # standard deviations
_MOST_SEPARATE_ELEMENTS = 64  # a longer array is a signal or a picture, all on one scale
_FEW_ROWS = 20
_DAY = 86_400.0
_PERIODS = (_DAY, 7 * _DAY, 365.2425 * _DAY)
_NAMES_A_KEY = re.compile(r"(?i:(^|[_ ])(id|key|uuid|guid))$|[a-z](Id|ID)$")


@dataclass(frozen=True)
class TextCounts:
    texts: list[str | None]
    counts: NDArray[np.int64]  # by code


def names_a_key(name: str) -> bool:
    return bool(_NAMES_A_KEY.search(name))


def only_identifies(column: Column, seen: TextCounts | Raw, rows: int) -> bool:
    """Whether nearly every row has a value of its own that measures nothing."""
    if isinstance(seen, TextCounts):
        counts = np.array([0, *(text is not None for text in seen.texts)]) * seen.counts
        return bool(counts.sum() >= _FEW_ROWS and (counts == 1).sum() > 0.9 * counts.sum())
    if column.type not in INTEGER_TYPES or len(seen) < _FEW_ROWS:
        return False
    values = np.sort(seen[:, 0])
    # Measurements that never repeat are spread far more thinly than a running number.
    return bool((np.diff(values) > 0).all() and values[-1] - values[0] < 2 * rows)


def learn_categories(
    column: Column, seen: TextCounts, wanted: Kind | None, can_embed: bool
) -> Feature:
    codes, counts = _by_frequency(seen), seen.counts
    many = len(codes) > _ONE_HOT_BY_DEFAULT
    kind = wanted or (Kind.EMBEDDING if many and can_embed else Kind.ONE_HOT)
    if many:  # what occurs once teaches the model how to treat values that it has never seen
        codes = [code for code in codes if counts[code] > 1] or codes
    most = MAX_CATEGORIES if kind is Kind.EMBEDDING else MAX_ONE_HOT
    return Feature(column, kind, categories=tuple(seen.texts[code - 1] for code in codes[:most]))


def learn_words(column: Column, seen: TextCounts, rows: int) -> tuple[Feature, Floats]:
    """Also gives each code's inverse document frequency, which is 0 for an unknown word."""
    common = _by_frequency(seen)
    codes = ([code for code in common if seen.counts[code] > 1] or common)[:MAX_WORDS]
    rarity = np.r_[0, 1 + np.log((1 + rows) / (1 + seen.counts[codes]))].astype(np.float32)
    return Feature(column, Kind.TEXT, categories=tuple(seen.texts[c - 1] for c in codes)), rarity


def learn_pixels(column: Column, sample: Raw) -> Feature:
    """Each channel is standardised."""
    pixels = sample[np.isfinite(sample[:, 0])].reshape(-1, column.shape[-1]).astype(np.float64)
    centre, spread = (pixels.mean(axis=0), pixels.std(axis=0)) if len(pixels) else np.ones((2, 1))
    return Feature(column, Kind.IMAGE, tuple(centre.tolist()), tuple((1 / spread.clip(1)).tolist()))


def _by_frequency(seen: TextCounts) -> list[int]:
    counts = seen.counts.tolist()
    codes = [code for code, count in enumerate(counts) if count and code != OTHER]
    return sorted(codes, key=lambda code: (-counts[code], seen.texts[code - 1] or ""))


def learn_numbers(column: Column, sample: Raw, wanted: Kind | None) -> Feature:
    if wanted is Kind.RAW:
        return unchanged(column)
    marks_missing = not np.isfinite(sample[:, 0]).all()
    if column.form is Form.BOOLEAN and wanted in (None, Kind.BOOLEAN):
        return Feature(column, Kind.BOOLEAN, (0.5,), (2.0,), marks_missing=marks_missing)
    together = column.width > _MOST_SEPARATE_ELEMENTS or len(column.shape) > 1
    groups = [sample.ravel()[:: sample.size // 200_000 | 1]] if together else sample.T
    finite = [np.sort(values[np.isfinite(values)]).astype(np.float64) for values in groups]
    centre, factor, reach = zip(*map(_scaling, finite), strict=True)
    is_clock = column.form in CLOCKS
    kind = wanted or (
        Kind.DATETIME if is_clock else Kind.SKEWED if max(reach) > _SKEWED_FROM else Kind.NUMBER
    )
    periods = _periods(finite[0], column.form) if kind is Kind.DATETIME else ()
    return Feature(column, kind, centre, factor, periods, marks_missing)


def centred(column: Column, sample: Raw) -> Feature:
    """In its own units, with the mean in place of a missing value."""
    known = np.isfinite(sample)
    means = sample.sum(axis=0, dtype=np.float64, where=known) / known.sum(axis=0).clip(1)
    return Feature(column, Kind.RAW, tuple(means.tolist()), (1.0,))


def unchanged(column: Column, factor: float = 1.0) -> Feature:
    return Feature(column, Kind.RAW, (0.0,), (factor,))


def _scaling(ordered: Doubles) -> tuple[float, float, float]:
    """The centre, the factor, and how far the farthest value then lies from zero."""
    if not len(ordered) or ordered[0] == ordered[-1]:
        return float(ordered[0]) if len(ordered) else 0.0, 0.0, 0.0  # it has taught nothing
    tail = len(ordered) // 100
    low, high = ordered[tail], ordered[-1 - tail]
    tamed = ordered.clip(low, high) if low < high else ordered
    size = max(-tamed[0], tamed[-1])  # squares of very large numbers would overflow
    centre, spread = (tamed / size).mean() * size, (tamed / size).std() * size
    factor = 1 / max(float(spread), 1e-300)
    return float(centre), factor, max(centre - ordered[0], ordered[-1] - centre) * factor


def _periods(ordered: Doubles, form: Form) -> tuple[float, ...]:
    """Those that the rows cover, and within which they differ."""
    if form is Form.TIME:
        return (_DAY,)
    span = ordered[-1] - ordered[0] if len(ordered) else 0
    return tuple(period for period in _PERIODS if span >= 0.9 * period and np.ptp(ordered % period))
