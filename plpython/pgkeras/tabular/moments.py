"""The mean and variance of columns, gathered block by block."""

import numpy as np

from pgkeras.tabular.columns import Doubles


class Moments:
    def __init__(self) -> None:
        self._rows = 0
        self.mean: Doubles = np.zeros(1)
        self._squares: Doubles = np.zeros(1)  # of the distances from the mean

    def add(self, values: Doubles) -> None:
        if not (count := len(values)):
            return
        mean = values[0] + (values - values[0]).mean(axis=0)  # exact for a constant
        shift, share = mean - self.mean, count / (self._rows + count)
        between = np.square(shift) * (self._rows * share) if self._rows else 0
        self._squares = self._squares + np.square(values - mean).sum(axis=0) + between
        self.mean, self._rows = self.mean + shift * share, self._rows + count

    @property
    def variance(self) -> Doubles:
        return self._squares / self._rows
