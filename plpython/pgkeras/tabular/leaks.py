"""Finds a column that gives the target away: sorted by it, neighbours have the same target."""

import numpy as np

from pgkeras.tabular.columns import Doubles, Raw

_MOST_ROWS = 5_000
_LEAST_ROWS = 30
_LEAST_RARE_ROWS = 10
_MOST_DISAGREEMENT = 0.01  # as a share of that between random rows


class LeakFinder:
    def __init__(self, truth: Doubles, is_class: bool) -> None:
        self._rows = np.random.default_rng(0).permutation(len(truth))[:_MOST_ROWS]
        _, codes, counts = np.unique(truth[self._rows], return_inverse=True, return_counts=True)
        self._is_class, self._borders = is_class, len(counts) - 1
        self._can_tell = len(codes) >= max(_LEAST_ROWS, int(counts.max()) + _LEAST_RARE_ROWS)
        if is_class:
            self._truth: np.ndarray = codes
            self._by_chance = len(codes) * (1 - np.square(counts / len(codes)).sum())
            self._can_tell &= self._by_chance > 4 * self._borders
        else:
            self._truth = (np.cumsum(counts) - counts / 2)[codes]  # ranks
            self._by_chance = 2 * len(codes) * self._truth.var()

    def gives_away(self, values: Raw, is_category: bool) -> bool:
        if not self._can_tell:
            return False
        values = values[self._rows]
        order = np.argsort(values, kind="stable")
        steps = np.diff(self._truth[order])
        errors = (steps != 0) if self._is_class else np.square(steps)
        chance = self._by_chance
        if is_category:  # categories have no order, so only neighbours within one count
            within = np.diff(values[order]) == 0
            if within.mean() < 0.5 or np.unique(self._truth[order][1:][within]).size < 2:
                return False
            return bool(errors[within].sum() <= _MOST_DISAGREEMENT * chance * within.mean())
        return bool(errors.sum() - self._is_class * self._borders <= _MOST_DISAGREEMENT * chance)
