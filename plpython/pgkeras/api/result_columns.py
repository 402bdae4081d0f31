"""The columns that predict_table writes for each kind of target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from pgkeras.db import spi
from pgkeras.db.batches import BatchColumn, cast_to
from pgkeras.db.names import shortened
from pgkeras.model.pg_array import array_text
from pgkeras.scoring.predictor import Predictor
from pgkeras.tabular.columns import Doubles, Form, Raw
from pgkeras.tabular.recipe import Recipe
from pgkeras.tabular.targets import Target, Task


@dataclass(frozen=True)
class Result:
    column: BatchColumn
    values: Callable[[Doubles], Any]  # from its target's answers
    span: slice


def result_values(results: Sequence[Result], predictor: Predictor, raw: Raw) -> list[Any]:
    parts = [[r.values(y[:, r.span]) for r in results] for _, y in predictor.in_parts(raw)]
    return [
        np.concatenate(column) if result.column.packed_as else list(chain(*column))
        for result, column in zip(results, zip(*parts, strict=True), strict=True)
    ]


def result_columns(recipe: Recipe, find_type: Callable[[str], str]) -> list[Result]:
    """`find_type` gives the SQL for a stored target's type."""
    results = []
    for target, span in zip(recipe.targets, recipe.spans, strict=True):
        for column, values in _columns_for(target, find_type):
            if len(recipe.targets) > 1:
                gives = {
                    shortened(target.name, f"_{name}"): sql for name, sql in column.gives.items()
                }
                column = replace(column, gives=gives)
            results.append(Result(column, values, span))
    return results


def _columns_for(
    target: Target, find_type: Callable[[str], str]
) -> list[tuple[BatchColumn, Callable[[Doubles], Any]]]:
    numbers = cast_to("pg_catalog.float8[]")
    if target.task is Task.REGRESSION and target.units == 1:
        return [(BatchColumn("float8", {"value": str}), np.ravel)]
    if target.task is Task.REGRESSION:
        return [(BatchColumn(None, {"value": numbers}), _array_texts)]
    if target.task is Task.MULTILABEL:
        return [
            (BatchColumn(None, {"class": cast_to("pg_catalog.text[]")}), target.label_arrays),
            (BatchColumn(None, {"probability": numbers}), _array_texts),
        ]
    stored_type = target.column.type if target.column.form is Form.TEXT else "text"
    label_type = find_type(stored_type)
    labels = f"({spi.literal(array_text(target.classes))}::{label_type}[])"
    if target.units == 1:  # SQL derives the first two sooner than they could be sent
        gives = {
            "class": lambda p: (
                f"{labels}[CASE WHEN {p} OPERATOR(pg_catalog.>) 0.5 THEN 2 ELSE 1 END]"
            ),
            "confidence": lambda p: f"GREATEST({p}, 1 OPERATOR(pg_catalog.-) {p})",
            "probability": str,
        }
        return [(BatchColumn("float8", gives), np.ravel)]
    scores = target.probabilities
    columns: list[tuple[BatchColumn, Callable[[Doubles], Any]]] = [
        (
            BatchColumn("int4", {"class": lambda at: f"{labels}[{at}]"}),
            lambda y: scores(y).argmax(1) + 1,
        ),
        (BatchColumn("float8", {"confidence": str}), lambda y: scores(y).max(1)),
        (BatchColumn("float8", {"probability": str}), lambda y: y[:, 1]),
    ]
    return columns if target.task is Task.BINARY else columns[:2]


def _array_texts(answers: Doubles) -> list[str]:
    return ["{" + ",".join(map(repr, row)) + "}" for row in answers.tolist()]
