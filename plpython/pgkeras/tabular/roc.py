"""ROC curves in bounded memory: exact for so many rows, and then with close scores pooled."""

from collections.abc import Iterator

import numpy as np

from pgkeras.tabular.columns import Doubles, Mask

_MOST_EXACT_ROWS, _LEAST_EXACT_ROWS = 1 << 16, 1 << 12
_MOST_SCORES = 1 << 20  # of all curves


class Curves:
    """A curve's points are rows of a score, its hits and its misses, from the highest score."""

    def __init__(self, count: int) -> None:
        self._most = int(np.clip(_MOST_SCORES // (count or 1), _LEAST_EXACT_ROWS, _MOST_EXACT_ROWS))
        self._points: list[Doubles] = [np.empty((3, 0))] * count
        self._pending: list[tuple[Mask, Doubles]] = []
        self._pending_rows = 0

    def add(self, positive: Mask, scores: Doubles) -> None:
        """Both have a column for each curve."""
        if self._pending_rows >= self._most:
            self._points = [_pooled(points, self._most // 8) for points in self._merged()]
            self._pending, self._pending_rows = [], 0
        self._pending.append((positive, scores))
        self._pending_rows += len(scores)

    def rates(self) -> Iterator[tuple[int, Doubles, Doubles, Doubles]]:
        """For each curve with both kinds of row: its number, thresholds, false and true rates."""
        for at, (scores, hits, misses) in enumerate(self._merged()):
            if hits.any() and misses.any():
                false, true = (np.r_[0, np.cumsum(x)] / x.sum() for x in (misses, hits))
                yield at, np.r_[np.inf, scores], false, true

    def _merged(self) -> Iterator[Doubles]:
        positive, scores = map(np.concatenate, zip(*self._pending, strict=True))
        for at, earlier in enumerate(self._points):
            points = np.hstack([earlier, [scores[:, at], positive[:, at], ~positive[:, at]]])
            points = points.take(np.argsort(-points[0]), axis=1)
            firsts = np.flatnonzero(np.r_[True, np.diff(points[0]) != 0])
            yield np.vstack([points[0, firsts], np.add.reduceat(points[1:], firsts, axis=1)])


def _pooled(points: Doubles, most: int) -> Doubles:
    """Neighbours join up to an equal share of the rows, at their mean score."""
    if points.shape[1] <= most:
        return points
    rows = points[1] + points[2]
    pools = (np.cumsum(rows) - rows / 2) * most // rows.sum()
    firsts = np.flatnonzero(np.r_[True, np.diff(pools) != 0])
    sums = np.add.reduceat(np.vstack([points[0] * rows, points[1:]]), firsts, axis=1)
    is_alone = np.diff(firsts, append=len(rows)) == 1  # its score must stay, to tie with its like
    sums[0] = np.where(is_alone, points[0, firsts], sums[0] / (sums[1] + sums[2]))
    return sums
