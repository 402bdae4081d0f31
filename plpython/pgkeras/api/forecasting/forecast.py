"""keras.forecast, and keras.evaluate for such a model."""

from collections.abc import Iterator

import numpy as np

from pgkeras.api.arguments import in_range
from pgkeras.api.forecasting.backtest import backtest, blocks_of, encoded_inputs, origins_between
from pgkeras.api.forecasting.history import read_history
from pgkeras.db.boundary import sql_function
from pgkeras.db.relations import open_source
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.forecasting.calendar import show_time
from pgkeras.forecasting.errors import DEFAULT_LEVEL, LEVELS, half_widths
from pgkeras.forecasting.series import Series, split_series
from pgkeras.forecasting.windows import Plan
from pgkeras.model.shapes import Floats
from pgkeras.scoring.predictor import Predictor, open_model

Row = tuple[str | None, str, float, float, float]


@sql_function(needs="predict")
def forecast(
    model: str | None, source: str | None, horizon: int | None, level: float | None
) -> Iterator[Row]:
    predictor, _ = open_model(model)
    plan = _plan(predictor)
    in_range(horizon, "horizon", 1, plan.horizon)
    in_range(level, "level", LEVELS[1], LEVELS[-1])
    count, widths = horizon or plan.horizon, half_widths(plan.errors, level or DEFAULT_LEVEL)
    all_series, known = _history(predictor, plan, source)
    if predictor.recipe.features:
        for series in all_series:
            _require_inputs(series, plan, predictor)
    origins = [(series, np.array([len(series.values)])) for series in all_series]
    parts = []
    for windows in blocks_of(origins, plan, known):
        values = windows.level + windows.scale * _run(predictor, windows.inputs)
        spread = windows.scale * widths
        parts.append(np.stack([values, values - spread, values + spread], axis=2)[:, :count])

    def rows() -> Iterator[Row]:
        for series, figures in zip(all_series, np.concatenate(parts), strict=True):
            times = plan.frequency.times(series.first, len(series.values) + np.arange(count))
            for time, (value, lower, upper) in zip(times.tolist(), figures.tolist(), strict=True):
                yield series.name, show_time(time, plan.is_utc), value, lower, upper

    return rows()


def evaluate_forecasts(predictor: Predictor, source: str) -> dict[str, float | None]:
    """From every origin after the times that training saw, or else after those that it learned."""
    plan = _plan(predictor)
    all_series, known = _history(predictor, plan, source)
    for start in (np.nextafter(plan.known_until, np.inf), plan.held_from):
        if origins := origins_between(all_series, plan, start, np.inf):
            blocks = blocks_of(origins, plan, known)
            return backtest(blocks, lambda inputs: _run(predictor, inputs)).metrics(plan.errors)
    raise PgKerasError(
        f"the source has no {plan.horizon} steps after {show_time(plan.held_from)} with a history",
        "Give the later rows together with the ones before them.",
        SqlState.BAD_DATA,
    )


def _plan(predictor: Predictor) -> Plan:
    if predictor.recipe.forecast is None:
        raise PgKerasError(
            f"the model has task {predictor.recipe.task}", "Train one with task => 'forecast'."
        )
    return Plan.from_json(predictor.recipe.forecast)


def _run(predictor: Predictor, inputs: Floats) -> Floats:
    return predictor.outputs([inputs])[0]


def _history(predictor: Predictor, plan: Plan, source: str | None) -> tuple[list[Series], Floats]:
    features, target = predictor.recipe.features, predictor.recipe.targets[0].column
    parts = [feature.part for feature in features]
    seen = read_history(open_source(source), plan.time_column, plan.series_columns, target, parts)
    return split_series(seen, plan.frequency, plan.horizon), encoded_inputs(features, seen)


def _require_inputs(series: Series, plan: Plan, predictor: Predictor) -> None:
    if len(absent := np.flatnonzero(series.rows[len(series.values) :] < 0)):
        (time,) = plan.frequency.times(series.first, len(series.values) + absent[:1])
        names = ", ".join(feature.column.name for feature in predictor.recipe.features)
        raise PgKerasError(
            f"there is no row for {show_time(time, plan.is_utc)}"
            + f" of series {series.name}" * (series.name is not None),
            f"Add a row for each of the next {plan.horizon} steps, with {names} and a NULL target.",
            SqlState.BAD_DATA,
        )
