"""Reads a source as the rows of time series."""

from collections.abc import Sequence

import numpy as np

from pgkeras.db.relations import Source
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.forecasting.series import Observations
from pgkeras.tabular.columns import Column, Form, Reading, Vocabulary

MAX_ROWS = 5_000_000  # which a backend holds


def read_history(
    source: Source,
    time_column: str,
    series_columns: Sequence[str],
    target: Column,
    known: Sequence[tuple[Column, Vocabulary | None]],
) -> Observations:
    time = source.find(time_column, "the time_column")
    if time.type.form is not Form.MOMENT:
        raise PgKerasError(
            f'time_column "{time.name}" has type {time.type.shown}',
            "Give a date or a timestamp. For a year, select make_date(year, 1, 1).",
            SqlState.WRONG_TYPE,
        )
    keys = ", ".join(source.find(name, "named in series_columns").sql for name in series_columns)
    carried = [f"pg_catalog.date_part('epoch'::pg_catalog.text, {time.sql}::pg_catalog.timestamp)"]
    carried += [f"({keys})::pg_catalog.text"] if keys else []
    reading = Reading([(Column(time.name, Form.MOMENT, ""), None), (target, None), *known])
    names, blocks, count = dict[str | None, int](), [], 0
    for block in source.blocks(reading, carried):
        labels = block.carried[1] if keys else [None] * len(block.raw)
        codes = [names.setdefault(label, len(names)) for label in labels]
        blocks.append(np.c_[codes, np.array(block.carried[0], np.float64), block.raw])
        if (count := count + len(block.raw)) > MAX_ROWS:
            raise PgKerasError(
                f"{source.title} has over {MAX_ROWS} rows, the limit for a forecast",
                "Use the latest rows, or some of the series at a time.",
                SqlState.OVER_LIMIT,
            )
    rows = np.concatenate(blocks or [np.empty((0, 2 + reading.width))])
    del blocks
    if not np.isfinite(rows[:, 2]).all():
        message = f'time_column "{time.name}" holds NULL or infinity'
        raise PgKerasError(message, "Leave such rows out.", SqlState.BAD_DATA)
    ordered = sorted(names, key=lambda name: (name is not None, name or ""))
    series = np.argsort([names[name] for name in ordered])[rows[:, 0].astype(np.intp)]
    order = np.lexsort((rows[:, 2], series))
    rows = rows[order]
    values = np.where(np.isfinite(rows[:, 3]), rows[:, 3], np.nan)
    seen = Observations(ordered, series[order], rows[:, 2], rows[:, 1], values, rows[:, 4:])
    if not np.isfinite(values).any():
        message = f'{source.title} has no value of "{target.name}"'
        raise PgKerasError(message, "Give the history of the series.", SqlState.BAD_DATA)
    seen.require_distinct()
    return seen
