"""keras.predict_table: one statement that writes what `table_batches` scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgkeras.api.arguments import choice, flat_names
from pgkeras.db import output, spi
from pgkeras.db.batches import BatchColumn, batch_query, kept_column, pack_batch
from pgkeras.db.boundary import Batch, as_batches, sql_function
from pgkeras.db.models import model_name, open_anchor
from pgkeras.db.names import column_name, output_name
from pgkeras.db.relations import Source, SourceColumn, open_source
from pgkeras.db.tables import find_table
from pgkeras.errors import PgKerasError
from pgkeras.scoring.predictor import open_model
from pgkeras.tabular.columns import Doubles, Form
from pgkeras.tabular.recipe import Recipe
from pgkeras.tabular.targets import Target, Task


@dataclass(frozen=True)
class _Result:
    column: BatchColumn
    values: Callable[[Doubles], Any]  # from the target's answers
    span: slice | None = None


@sql_function(needs="predict")
def predict_table(
    model: str | None,
    source: str | None,
    table: str | None,
    keep: list[Any] | None,
    if_exists: str | None,
) -> int:
    if_exists = choice(if_exists, "if_exists", ("error", "replace", "append"))
    predictor, version = open_model(model)
    rows, name = open_source(source), output_name(table, "output")
    rows.blocks([predictor.recipe.reading()])  # which checks the columns
    columns = [kept_column(column) for column in _kept(rows, keep)]
    columns += [result.column for result in _results(predictor.recipe)]
    names = [column.name for column in columns] + ["version"]
    output.require_distinct(names, "Leave it out of keep, or rename it in a query.")
    fixed = f"{open_anchor(model_name(model)).name.qualified}@{version.number}"
    select = batch_query(
        columns, "keras._table_batches($1, $2, $3)", f"{version.number} AS version"
    )
    parameters = (fixed, "text"), (source, "text"), (keep, "text[]")

    existing = find_table(output.in_schema(name)) if if_exists != "error" else None
    if existing is None:
        return output.create_from(output.claim(name), select, parameters)
    if rows.table and rows.table.oid == existing.oid:
        raise PgKerasError(f"output {existing.title} is also the source", "Choose another name.")
    if if_exists == "append":
        existing.require_columns(names, "Give the same keep as before, or replace the table.")
        return output.append_from(existing, names, select, parameters)
    return output.replace_from(existing, select, parameters)


@sql_function(needs="predict")
def table_batches(model: str | None, source: str | None, keep: list[Any] | None) -> Iterator[Batch]:
    predictor, _ = open_model(model)
    rows = open_source(source)
    kept, results = (
        [kept_column(column) for column in _kept(rows, keep)],
        _results(predictor.recipe),
    )
    columns = kept + [result.column for result in results]
    blocks = rows.blocks([predictor.recipe.reading()], [column.read_as for column in kept])

    def batches() -> Iterator[tuple[list[bytes], list[str | None]]]:
        for block in blocks:
            answers = predictor.answers(block.raws[0])
            yield pack_batch(
                columns, block.carried + [r.values(answers[:, r.span]) for r in results]
            )

    return as_batches(batches())


def _kept(source: Source, keep: list[Any] | None) -> list[SourceColumn]:
    names = flat_names(keep, "keep")
    if names is None:
        return source.key_columns or [column for column in source.columns if column.readable]
    return [source.find(name, "named in keep") for name in names]


def _results(recipe: Recipe) -> list[_Result]:
    results = []
    for target, span in zip(recipe.targets, recipe.spans, strict=True):
        for result in _results_for(target):
            name = result.column.name
            if len(recipe.targets) > 1:
                name = column_name(spi.quote(target.name), f"_{name}")
            results.append(_Result(replace(result.column, name=name), result.values, span))
    return results


def _results_for(target: Target) -> list[_Result]:
    stored_type = target.column.type if target.column.form is Form.TEXT else "text"
    if target.task is Task.REGRESSION:
        if target.units == 1:
            return [_Result(BatchColumn("value", "float8"), lambda answers: answers[:, 0])]
        return [_Result(BatchColumn("value", None, "pg_catalog.float8[]"), _array_texts)]
    if target.task is Task.MULTILABEL:
        return [
            _Result(BatchColumn("class", None, "pg_catalog.text[]"), target.label_arrays),
            _Result(BatchColumn("probability", None, "pg_catalog.float8[]"), _array_texts),
        ]
    label_type = spi.scalar("SELECT keras._label_type($1)", (stored_type, "text"))
    scores = target.probabilities
    label = BatchColumn("class", "int4", label_type, choices=target.classes)
    results = [
        _Result(label, lambda answers: scores(answers).argmax(axis=1) + 1),
        _Result(BatchColumn("confidence", "float8"), lambda answers: scores(answers).max(axis=1)),
        _Result(
            BatchColumn("probability", "float8"),
            lambda answers: answers[:, min(1, target.units - 1)],
        ),
    ]
    return results if target.task is Task.BINARY else results[:2]


def _array_texts(answers: Doubles) -> list[str]:
    return ["{" + ",".join(map(repr, row)) + "}" for row in np.asarray(answers).tolist()]
