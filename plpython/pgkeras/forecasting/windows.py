"""What the network sees at one origin of a series, and what it is to give."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pgkeras.forecasting.calendar import Frequency
from pgkeras.forecasting.series import Series
from pgkeras.model.shapes import Floats
from pgkeras.tabular.columns import Doubles

_BLOCK_VALUES = 1 << 19
_MOST_CHANGE = 30  # in units of a window's scale, which training is shown
_LEAST_LOOKBACK, _MOST_LOOKBACK = 24, 512


@dataclass(frozen=True)
class Plan:
    """All that a stored forecasting model knows beside its network and its inputs' encoders."""

    time_column: str
    series_columns: Sequence[str]
    frequency: Frequency
    horizon: int
    season: int
    lookback: int
    held_from: float = 0  # the first time that was held out
    known_until: float = 0
    errors: Sequence[Sequence[float]] = field(default_factory=list)  # as `Errors.table` gives them
    is_utc: bool = False  # whether its times are, or else are those of a wall clock

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Plan":
        return replace(cls(**fields), frequency=Frequency(*fields["frequency"]))


class Windows(NamedTuple):
    inputs: Floats
    level: Doubles  # a value is level + scale * output
    scale: Doubles
    truth: Doubles  # NaN in a gap, or past the end
    naive: Doubles  # the latest value at the same point of the season

    @property
    def targets(self) -> Floats:
        """In a gap, the value before it."""
        changes = np.c_[np.zeros(len(self.truth)), (self.truth - self.level) / self.scale]
        known = np.where(np.isnan(changes), 0, np.arange(changes.shape[1]))
        filled = np.take_along_axis(changes, np.maximum.accumulate(known, axis=1), axis=1)
        return filled[:, 1:].clip(-_MOST_CHANGE, _MOST_CHANGE).astype(np.float32)


def lookback_for(frequency: Frequency, season: int, horizon: int, length: int) -> int:
    """`length` is that of a usual series."""
    longest = max(s for s in (season, *frequency.seasons) if s == season or 6 * s <= length)
    wanted = max(_LEAST_LOOKBACK, 2 * season, longest + season, 2 * horizon)
    return max(season, min(wanted, _MOST_LOOKBACK, length // 3), 2)


def windows_of(series: Series, origins: np.ndarray, plan: Plan, known: Floats) -> Iterator[Windows]:
    """An origin is the first step to predict. `known` has a row for each row of the source, and a
    last one for steps that have none."""
    values, length, horizon = series.filled, len(series.values), plan.horizon
    future = np.r_[series.values, np.full(horizon, np.nan)]
    usual_change = np.r_[0, np.cumsum(abs(np.diff(values)))] / np.arange(length).clip(1)
    back, ahead = np.arange(-plan.lookback, 0), np.arange(horizon)
    size = _BLOCK_VALUES // ((plan.lookback + horizon) * (1 + known.shape[1])) + 1
    for start in range(0, len(origins), size):
        at = origins[start : start + size, None]
        past = values[_before(at + back, plan.season, at)]
        level = past[:, -1:]
        scale = np.maximum(past.std(axis=1, keepdims=True), usual_change[at - 1])
        scale = np.where(scale > 0, scale, np.maximum(abs(level) * 1e-3, 1e-9))
        waves = plan.frequency.waves(plan.frequency.times(series.first, at[:, 0]))
        inputs = known[series.rows[(at + np.r_[back, ahead]).clip(0)]].reshape(len(at), -1)
        parts = [((past - level) / scale)[:, :-1], waves, inputs, np.ones_like(level)]
        naive = values[_before(at - plan.season + ahead % plan.season, plan.season, at)]
        yield Windows(np.hstack(parts, dtype=np.float32), level, scale, future[at + ahead], naive)


def _before(steps: np.ndarray, season: int, origins: np.ndarray) -> np.ndarray:
    """Before a series starts, its first season stands in."""
    found: np.ndarray = np.minimum(np.where(steps < 0, steps % season, steps), origins - 1)
    return found
