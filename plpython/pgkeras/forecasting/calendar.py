"""The frequency of time series, and between their times and their steps."""

from typing import NamedTuple

import numpy as np

from pgkeras.tabular.columns import Doubles

DAY = 86_400
_WEEK, _YEAR = 7 * DAY, 365.2425 * DAY
_LEAST_WEEKS_OF_WORKDAYS = 2
_LONGEST_SEASON = 400


class Frequency(NamedTuple):
    """Times are seconds since 1970: on the wall clock for a step of days, and else in UTC."""

    unit: str  # second, workday, month, or month end
    size: float

    @property
    def is_by_days(self) -> bool:
        return self.unit != "second" or self.size >= DAY

    @property
    def seconds(self) -> float:
        return self.size * {"second": 1, "workday": _WEEK / 5}.get(self.unit, _YEAR / 12)

    @property
    def seasons(self) -> list[int]:
        """The steps of a day, a week and a year, where those are several and not too many."""
        counts = (round(period / self.seconds) for period in (DAY, _WEEK, _YEAR))
        return [count for count in counts if 1 < count <= _LONGEST_SEASON] or [1]

    def __str__(self) -> str:
        units = {"week": _WEEK, "day": DAY, "hour": 3600, "minute": 60, "second": 1}
        name = self.unit.removesuffix(" end")
        if self.unit == "second":
            name = next((name for name, size in units.items() if self.size % size == 0), name)
        count = self.size / units.get(name, 1)
        return f"{count:g} {name}{'s' * (count != 1)}"

    def steps(self, times: Doubles, first: Doubles | float) -> Doubles:
        """From the first time of each one's series. A time off the grid gives a fraction."""
        counts: Doubles = self._counted(times) - self._counted(np.asarray(first))
        return (counts / self.size).round(4)

    def times(self, first: float, steps: np.ndarray) -> Doubles:
        if self.unit == "second":
            return first + steps.astype(np.float64) * self.size
        day, clock = divmod(first, DAY)
        start, counts = np.datetime64(int(day), "D"), (steps * self.size).astype(np.int64)
        if self.unit == "workday":
            days = np.busday_offset(start, counts)
        else:
            month = start.astype("M8[M]")
            lasts = (month + counts + 1).astype("M8[D]") - 1
            same_days = (month + counts).astype("M8[D]") + (start - month)
            days = lasts if self.unit == "month end" else np.minimum(same_days, lasts)
        return np.asarray(days.astype(np.float64) * DAY + clock, np.float64)

    def waves(self, times: Doubles) -> Doubles:
        """Where in the day, the week and the year each time lies."""
        periods = [period for period in (DAY, _WEEK, _YEAR) if period > 1.5 * self.seconds]
        angles = times[:, None] * (2 * np.pi / np.array(periods))
        return np.hstack([np.sin(angles), np.cos(angles)])

    def _counted(self, times: np.ndarray) -> np.ndarray:
        if self.unit == "second":
            return times
        days = (times // DAY).astype(np.int64).astype("M8[D]")
        if self.unit == "workday":
            counts = np.busday_count(np.datetime64(0, "D"), days) + 0.5 * ~np.is_busday(days)
            return np.asarray(counts + times % DAY / DAY)
        months = days.astype("M8[M]")
        inside = (months + 1).astype("M8[D]") - days if self.unit == "month end" else days - months
        return np.asarray(
            months.astype(np.int64) + (inside.astype(np.int64) + times % DAY / DAY) / 32
        )


def infer_frequency(utc: Doubles, local: Doubles, follows: np.ndarray) -> Frequency:
    """From the commonest gap between the times that `follows` marks and those before them."""

    def commonest(values: np.ndarray) -> float:
        gaps, counts = np.unique(np.diff(values)[follows[1:]].round(6), return_counts=True)
        return float(gaps[counts.argmax()])

    if (gap := commonest(utc)) < 23 * 3600:
        return Frequency("second", gap)
    days, gap = (local // DAY).astype(np.int64).astype("M8[D]"), commonest(local)
    months = days.astype("M8[M]")
    if gap >= 28 * DAY:
        if ((days + 1).astype("M8[M]") != months).all():
            return Frequency("month end", commonest(months.astype(np.int64)))
        if 2 * np.bincount((days - months).astype(np.int64)).max() > len(days):
            return Frequency("month", commonest(months.astype(np.int64)))
    spans_weeks = np.ptp(local) > _LEAST_WEEKS_OF_WORKDAYS * _WEEK
    if gap == DAY and spans_weeks and np.is_busday(days).all():
        return Frequency("workday", 1)
    return Frequency("second", gap)


def show_time(seconds: float, is_utc: bool = False) -> str:
    text = str(np.datetime64(round(seconds * 1e6), "us")).removesuffix(".000000").replace("T", " ")
    return f"{text}+00" if is_utc else text.removesuffix(" 00:00:00")
