"""The errors of past forecasts, which give the metrics and the width of intervals."""

from collections.abc import Sequence

import numpy as np

from pgkeras.forecasting.windows import Windows
from pgkeras.tabular.columns import Doubles

DEFAULT_LEVEL = 0.9
LEVELS = np.array([0, 0.1, 0.25, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.975, 0.99])


class Errors:
    def __init__(self) -> None:
        self._blocks: list[Doubles] = []

    def add(self, windows: Windows, outputs: np.ndarray) -> None:
        ours = abs(windows.level + windows.scale * outputs - windows.truth)
        self._blocks.append(
            np.array([ours, abs(windows.naive - windows.truth), ours / windows.scale])
        )

    def table(self) -> list[list[float]]:
        """For each step ahead, the scaled error that each level's share of forecasts stayed under.

        Forecasts from nearby origins err together, so the levels are those of a small sample.
        """
        scaled = np.concatenate(self._blocks, axis=1)[2]
        apart = len(scaled) / np.sqrt(np.arange(1, scaled.shape[1] + 1))
        rows: list[list[float]] = []
        for errors, count in zip(scaled.T, apart, strict=True):
            known = errors[~np.isnan(errors)]
            levels = (LEVELS * (1 + 1 / count)).clip(max=1)
            rows.append(
                np.quantile(known, levels).tolist()
                if len(known)
                else rows[-1]
                if rows
                else [1.0] * len(LEVELS)
            )
        return rows

    def metrics(self, table: Sequence[Sequence[float]]) -> dict[str, float | None]:
        ours, naive, scaled = np.concatenate(self._blocks, axis=1)
        known = ~np.isnan(ours)
        figures: dict[str, float | None] = {}
        for prefix, errors in (("", ours[known]), ("seasonal_naive_", naive[known])):
            figures[f"{prefix}mae"] = float(errors.mean())
            figures[f"{prefix}rmse"] = float(np.sqrt(np.square(errors).mean()))
        covered = scaled <= half_widths(table, DEFAULT_LEVEL)
        return figures | {"coverage_90": float(covered[known].mean())}


def half_widths(table: Sequence[Sequence[float]], level: float) -> Doubles:
    return np.array([np.interp(level, LEVELS, row) for row in table])
