"""Which rows to hold out.

Rows are drawn by a hash of their key or content, not by their place. So the table's order does not
matter, and a row that one version did not train on is held out from the next one too.
"""

import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pgkeras.tabular.columns import Doubles, Mask, Raw

Hashes: TypeAlias = NDArray[np.uint64]

_NUMBER_STRATA = 10
_MOST_SORTED = 1 << 18  # rows
_DRAW_BITS, _OTHER_BITS = np.uint64(40), np.uint64(24)
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Traits(NamedTuple):
    """Each row's hash, and its time or target, in blocks."""

    rows: int
    blocks: Callable[[], Iterator[tuple[Hashes, Doubles]]]

    def sample(self) -> tuple[Hashes, Doubles]:
        """All rows, if they are few enough to sort."""
        random, kept = np.random.default_rng(0), []
        for hashes, values in self.blocks():
            chosen = random.random(len(hashes)) < _MOST_SORTED / self.rows
            kept.append((hashes[chosen], values[chosen]))
        hashes, values = map(np.concatenate, zip(*kept, strict=True))
        return hashes, values


def hash_rows(raw: Raw) -> Hashes:
    bits = np.where(np.isnan(raw), np.inf, raw).astype(np.float64).view(np.uint64)
    weights = _mix(np.arange(1, raw.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    hashes: Hashes = (bits ^ (bits >> np.uint64(29))) @ weights
    return hashes


def text_hashes(texts: Sequence[str | None]) -> Doubles:
    """By code. Codes themselves depend on the order of the rows."""
    return np.array([0, *(zlib.crc32(repr(text).encode()) for text in texts)], np.float64)


def told_apart(traits: Traits) -> Traits:
    """Numbers the copies of a row, so that they do not all fall on one side.

    It may miss those that are too few to occur twice in the sample.
    """
    distinct, counts = np.unique(traits.sample()[0], return_counts=True)
    copied = distinct[counts > 1]

    def blocks() -> Iterator[tuple[Hashes, Doubles]]:
        seen = np.zeros(len(copied), np.intp)
        for hashes, values in traits.blocks():
            places = np.searchsorted(copied, hashes).clip(max=len(copied) - 1)
            rows = np.flatnonzero(copied[places] == hashes)
            rows = rows[np.argsort(places[rows], kind="stable")]
            places, numbered = places[rows], hashes.copy()
            numbers = seen[places] + np.arange(len(rows)) - np.searchsorted(places, places)
            numbered[rows] += numbers.astype(np.uint64) * _ODD
            seen += np.bincount(places, minlength=len(seen))
            yield numbered, values

    return Traits(traits.rows, blocks) if len(copied) else traits


def stratified(traits: Traits, is_number: bool, fraction: float, salt: int) -> Iterator[Mask]:
    """The same share of each class, or range of a number, but never all of one.

    Strata too large to sort get their share by chance.
    """
    edges = np.empty(0)
    if is_number:
        count = int(np.clip(traits.rows * fraction // 2, 1, _NUMBER_STRATA))
        edges = np.quantile(traits.sample()[1], np.arange(1, count) / count)

    def stratum(values: Doubles) -> NDArray[np.intp]:
        return np.searchsorted(edges, values) if is_number else values.astype(np.intp)

    def keyed() -> Iterator[tuple[NDArray[np.intp], Hashes]]:
        for hashes, values in traits.blocks():
            strata = stratum(values)
            yield (
                strata,
                strata.astype(np.uint64) << _DRAW_BITS | _draw(hashes, salt) >> _OTHER_BITS,
            )

    counts = np.zeros(0, np.intp)
    for _, values in traits.blocks():
        found = np.bincount(stratum(values), minlength=len(counts))
        counts = found + np.pad(counts, (0, len(found) - len(counts)))
    limits = (np.arange(len(counts), dtype=np.uint64) << _DRAW_BITS) + int(fraction * 2**40)
    order = np.argsort(counts, kind="stable")
    counts[order[np.cumsum(counts[order]) > _MOST_SORTED]] = 0
    if counts.any():
        keys = np.sort(np.concatenate([keys[counts[strata] > 0] for strata, keys in keyed()]))
        # Rounding the running total lets small strata add up to their share.
        held = np.diff(np.rint(np.cumsum(counts) * fraction), prepend=0).astype(np.intp)
        first_kept = np.cumsum(counts) - counts + np.clip(held, 0, np.maximum(counts - 1, 0))
        limits[counts > 0] = keys[first_kept[counts > 0]]
    return (keys < limits[strata] for strata, keys in keyed())


def by_group(traits: Traits, fraction: float, salt: int) -> Iterator[Mask]:
    return _last(traits, lambda hashes, _: _draw(hashes, salt), fraction)


def by_time(traits: Traits, fraction: float) -> Iterator[Mask]:
    """The latest rows. Those without a time stay in training."""
    return _last(traits, lambda _, times: np.where(np.isnan(times), -np.inf, times), fraction)


def _last(
    traits: Traits, rank: Callable[[Hashes, Doubles], np.ndarray], fraction: float
) -> Iterator[Mask]:
    """Cuts between two different values, as near to the fraction as that allows."""
    distinct, counts = np.unique(rank(*traits.sample()), return_counts=True)
    gaps = np.abs(np.cumsum(counts)[:-1] - (1 - fraction) * counts.sum())
    last_kept = distinct[gaps.argmin() if len(gaps) else 0]
    return (rank(*block) > last_kept for block in traits.blocks())


def _draw(hashes: Hashes, salt: int) -> Hashes:
    return _mix(hashes ^ _mix(np.array([salt % 2**64], np.uint64)))


def _mix(values: Hashes) -> Hashes:
    for shift in (32, 29):
        values = (values ^ (values >> np.uint64(shift))) * _ODD + np.uint64(shift)
    return values ^ (values >> np.uint64(32))
