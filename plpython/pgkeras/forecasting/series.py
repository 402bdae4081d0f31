"""Rows as series with a value for every step."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.forecasting.calendar import Frequency, infer_frequency, show_time
from pgkeras.tabular.columns import Doubles, Raw

_MOST_STEPS_PER_ROW = 4


class Observations(NamedTuple):
    """Sorted by series and time."""

    names: list[str | None]
    series: np.ndarray  # places among the names
    utc: Doubles
    local: Doubles
    values: Doubles  # NaN where a row has none
    known: Raw  # the inputs that are known ahead

    @property
    def follows(self) -> np.ndarray:
        return np.equal(np.diff(self.series, prepend=-1), 0)

    def where(self, row: int) -> str:
        name = self.names[self.series[row]]
        return show_time(self.local[row]) + (
            f" of series {excerpt(name)}" if name is not None else ""
        )

    def require_distinct(self) -> None:
        if len(twice := np.flatnonzero(self.follows & np.r_[False, np.diff(self.utc) == 0])):
            raise PgKerasError(
                f"there are several rows for {self.where(twice[0])}",
                "Name the columns that tell series apart in series_columns, or use GROUP BY.",
                SqlState.BAD_DATA,
            )

    def frequency(self) -> Frequency:
        if not self.follows.any():
            raise PgKerasError("no series has two rows", "Give more rows.", SqlState.BAD_DATA)
        return infer_frequency(self.utc, self.local, self.follows)


@dataclass
class Series:
    name: str | None
    first: float  # the time of step 0
    values: Doubles  # up to the last that is known, with NaN in the gaps
    rows: np.ndarray  # for each step, also of later ones, its row or else -1

    @property
    def filled(self) -> Doubles:
        """A gap holds the value before it, since none that came later may show."""
        steps = np.arange(len(self.values))
        return self.values[np.maximum.accumulate(np.where(np.isnan(self.values), 0, steps))]


def split_series(seen: Observations, frequency: Frequency, horizon: int) -> list[Series]:
    """Each starts with its first value. Those without any are left out."""
    times, found = seen.local if frequency.is_by_days else seen.utc, []
    starts = np.flatnonzero(~seen.follows)
    for start, stop in zip(starts, [*starts[1:], len(times)], strict=True):
        if not len(known := np.flatnonzero(~np.isnan(seen.values[start:stop]))):
            continue
        rows = np.arange(start + known[0], stop)
        steps = frequency.steps(times[rows], times[rows[0]])
        if len(astray := rows[(steps % 1 != 0) | np.r_[False, np.diff(steps) == 0]]):
            raise PgKerasError(
                f"{seen.where(astray[0])} is off the grid of {frequency} that the other rows keep",
                "Round the times with date_trunc() or date_bin(), and use GROUP BY.",
                SqlState.BAD_DATA,
            )
        length = int(steps[known[-1] - known[0]]) + 1
        if length > _MOST_STEPS_PER_ROW * len(known) + 1000:
            widest = rows[np.diff(steps).argmax()]
            raise PgKerasError(
                f"most steps of {frequency} have no value, "
                f"with the longest gap after {seen.where(widest)}",
                "Leave out stray rows, or sum over longer periods.",
                SqlState.BAD_DATA,
            )
        placed, is_near = np.full(length + horizon, -1), steps < length + horizon
        placed[steps[is_near].astype(np.intp)] = rows[is_near]
        values = np.where(placed[:length] >= 0, seen.values[placed[:length]], np.nan)
        found.append(Series(seen.names[seen.series[start]], float(times[rows[0]]), values, placed))
    return found
