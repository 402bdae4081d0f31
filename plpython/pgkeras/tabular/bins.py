"""The edges of a number's piecewise-linear encoding: quantiles, and where the target jumps."""

import heapq

import numpy as np

from pgkeras.model.shapes import Floats
from pgkeras.tabular.columns import Doubles

_LEAST_ROWS_PER_SIDE = 5
_LEAST_GAIN = 10  # in variances of the target; chance seldom gives as much
_LEAST_WIDTH = 1e-4  # of a bin, in standard deviations
_MOST_CANDIDATES = 2048
_FEW_WEAK_COLUMNS = 5


def bin_weights(values: Floats, targets: Doubles, bins: int) -> tuple[Floats, Floats, Floats]:
    """The start and the slope of each column's bins, and its gain. A spare bin has no slope.

    Among many columns that alone say nothing of the target, each is turned down and gets no bins,
    or the network would learn their noise first.
    """
    starts, slopes = np.zeros((2, values.shape[1], bins), np.float32)
    centred, is_weak = targets - targets.mean(axis=0), np.zeros(values.shape[1], bool)
    for at, column in enumerate(values.T):
        edges, is_weak[at] = _edges(column, centred, bins)
        edges = edges[np.r_[True, np.diff(edges) > _LEAST_WIDTH]]
        starts[at, : len(edges) - 1], slopes[at, : len(edges) - 1] = edges[:-1], 1 / np.diff(edges)
    gains = np.ones(len(is_weak), np.float32)
    if is_weak.sum() > _FEW_WEAK_COLUMNS:
        gains[is_weak], slopes[is_weak] = _FEW_WEAK_COLUMNS / is_weak.sum(), 0
    return starts, slopes, gains


def _edges(column: Floats, targets: Doubles, bins: int) -> tuple[Floats, bool]:
    """And whether the target nowhere jumps."""
    order = np.argsort(column)
    ordered = column[order]
    cuts = np.flatnonzero(np.diff(ordered)) + 1
    sums = np.cumsum(targets[order], axis=0)
    least_gain = _LEAST_GAIN * float(np.square(targets).mean())
    most = max(1, (bins - 1) // 2)
    jumps = _jumps(sums, cuts[:: len(cuts) // _MOST_CANDIDATES + 1], most, least_gain)
    if len(cuts) <= bins:
        return np.unique(ordered), not len(jumps)
    beside_jumps = np.unique(ordered[np.r_[jumps - 1, jumps]] if bins > 2 else ordered[:0])
    quantiles = min(bins // 2 + 1, bins + 1 - len(beside_jumps))
    evenly = ordered[np.linspace(0, len(ordered) - 1, max(2, quantiles)).astype(np.intp)]
    return np.unique(np.r_[evenly, beside_jumps]), not len(jumps)


def _jumps(sums: Doubles, cuts: np.ndarray, most: int, least_gain: float) -> np.ndarray:
    """The cuts that a regression tree on this column alone would take first."""
    queue: list[tuple[float, int, int, int]] = []

    def consider(start: int, stop: int) -> None:
        inside = cuts[
            (cuts >= start + _LEAST_ROWS_PER_SIDE) & (cuts <= stop - _LEAST_ROWS_PER_SIDE)
        ]
        if len(inside):
            before = sums[start - 1] if start else 0
            share = (inside - start) / (stop - start)
            excess = sums[inside - 1] - before - share[:, None] * (sums[stop - 1] - before)
            gains = np.square(excess).sum(axis=1) / (share * (stop - inside))
            if gains.max() > least_gain:
                heapq.heappush(queue, (-gains.max(), int(inside[gains.argmax()]), start, stop))

    taken: list[int] = []
    consider(0, len(sums))
    while queue and len(taken) < most:
        _, cut, start, stop = heapq.heappop(queue)
        taken.append(cut)
        consider(start, cut)
        consider(cut, stop)
    return np.array(taken, np.intp)
