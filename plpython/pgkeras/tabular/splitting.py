"""Which rows to hold out.

Rows are drawn by a hash of their key or content, not by their place. So the table's order does not
matter, and a row that one version did not train on is held out from the next one too.
"""

import zlib
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pgkeras.tabular.columns import Doubles, Mask, Raw

Hashes: TypeAlias = NDArray[np.uint64]

_NUMBER_STRATA = 10
_ODD = np.uint64(0x9E3779B97F4A7C15)


def hash_rows(raw: Raw) -> Hashes:
    bits = np.where(np.isnan(raw), np.inf, raw).astype(np.float64).view(np.uint64)
    weights = _mix(np.arange(1, raw.shape[1] + 1, dtype=np.uint64)) | np.uint64(1)
    hashes: Hashes = (bits ^ (bits >> np.uint64(29))) @ weights
    return hashes


def text_hashes(texts: Sequence[str | None]) -> Doubles:
    """By code. Codes themselves depend on the order of the rows."""
    return np.array([0, *(zlib.crc32(repr(text).encode()) for text in texts)], np.float64)


def tell_apart(hashes: Hashes) -> Hashes:
    """Numbers the copies of a row, so that they do not all fall on one side."""
    if np.diff(np.sort(hashes)).all():
        return hashes
    order = np.argsort(hashes)
    places = np.arange(len(order))
    starts = np.r_[True, np.diff(hashes[order]) != 0]
    copies = np.empty_like(hashes)
    copies[order] = places - np.maximum.accumulate(places * starts)
    return hashes + copies * _ODD


def number_strata(values: Doubles, fraction: float) -> NDArray[np.intp]:
    count = int(np.clip(len(values) * fraction // 2, 1, _NUMBER_STRATA))
    edges = np.quantile(values[:: len(values) // 100_000 | 1], np.arange(1, count) / count)
    return np.searchsorted(edges, values)


def stratified(hashes: Hashes, strata: NDArray[np.intp], fraction: float, salt: int) -> Mask:
    """The same share of each stratum, but never all of one."""
    keys = strata.astype(np.uint64) << np.uint64(40) | _draw(hashes, salt) >> np.uint64(24)
    counts = np.bincount(strata)
    # Rounding the running total lets small strata add up to their share.
    held = np.diff(np.rint(np.cumsum(counts) * fraction), prepend=0).astype(np.intp)
    first_kept = np.cumsum(counts) - counts + np.clip(held, 0, np.maximum(counts - 1, 0))
    mask: Mask = keys < np.sort(keys)[first_kept][strata]
    return mask


def by_group(groups: Hashes, fraction: float, salt: int) -> Mask:
    return _last(_draw(groups, salt), fraction)


def by_time(times: Doubles, fraction: float) -> Mask:
    """The latest rows. Those without a time stay in training."""
    return _last(np.where(np.isnan(times), -np.inf, times), fraction)


def _last(values: np.ndarray, fraction: float) -> Mask:
    """Cuts between two different values, as near to the fraction as that allows."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2:
        return np.zeros(len(values), bool)
    last_kept = np.abs(np.cumsum(counts)[:-1] - (1 - fraction) * len(values)).argmin()
    mask: Mask = values > distinct[last_kept]
    return mask


def _draw(hashes: Hashes, salt: int) -> Hashes:
    return _mix(hashes ^ _mix(np.array([salt % 2**64], np.uint64)))


def _mix(values: Hashes) -> Hashes:
    for shift in (32, 29):
        values = (values ^ (values >> np.uint64(shift))) * _ODD + np.uint64(shift)
    return values ^ (values >> np.uint64(32))
