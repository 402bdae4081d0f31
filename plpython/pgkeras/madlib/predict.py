"""madlib_keras_predict and madlib_keras_predict_byom: a row for each example and kept class."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgkeras.db import output
from pgkeras.db.boundary import sql_function
from pgkeras.db.engine import Needs
from pgkeras.db.machines import default_rules, open_machines
from pgkeras.db.names import column_name, input_name, output_name
from pgkeras.db.output import Field
from pgkeras.db.source import ArrayReader, expressions, scan
from pgkeras.db.tables import open_table
from pgkeras.errors import PgKerasError, excerpt
from pgkeras.madlib.architectures import read_architecture
from pgkeras.madlib.checks import require_count, require_fitting_inputs
from pgkeras.madlib.encoding import ClassValues, without_padding
from pgkeras.madlib.preprocess import checked_constant
from pgkeras.madlib.stored import StoredModel, TrainedModel
from pgkeras.model.shapes import Floats
from pgkeras.model.specs import Signature

PredType = str | int | float | None
_BYTES_PER_OUTPUT_ROW = 50


@dataclass(frozen=True)
class _Output:
    name: str
    class_values: ClassValues | None

    @property
    def classes(self) -> ClassValues | None:
        """None where classes go by their index."""
        return None if self.class_values == [None] else without_padding(self.class_values)


@sql_function(needs="predict")
def madlib_keras_predict(
    model_table: str | None,
    test_table: str | None,
    id_col: str | None,
    independent_varname: str | None,
    output_table: str | None,
    pred_type: PredType,
    use_gpus: bool | None,
    mst_key: int | None,
) -> None:
    model = TrainedModel(model_table, mst_key)
    constant = model.encoding.normalizing_const
    scorer = _Scorer(test_table, id_col, independent_varname, output_table, pred_type, constant)
    outputs = [_Output(label.item, label.class_values) for label in model.encoding.labels]
    scorer.run(model.stored, outputs, use_gpus)


@sql_function(needs="predict")
def madlib_keras_predict_byom(
    model_arch_table: str | None,
    model_id: int | None,
    test_table: str | None,
    id_col: str | None,
    independent_varname: str | None,
    output_table: str | None,
    pred_type: PredType,
    use_gpus: bool | None,
    class_values: list[Any] | None,
    normalizing_const: float | None,
    dependent_count: int | None,
) -> None:
    model = read_architecture(model_arch_table, model_id).with_weights()
    constant = checked_constant(normalizing_const)
    scorer = _Scorer(test_table, id_col, independent_varname, output_table, pred_type, constant)
    count = len(model.architecture.output_names)
    rows: list[Any] = class_values or [None] * count
    if class_values and not isinstance(class_values[0], list):
        rows = [class_values]
    for argument, given in (
        ("dependent_count", 1 if dependent_count is None else dependent_count),
        ("class_values", len(rows)),
    ):
        if given != count or any(isinstance(value, list) for value in rows[0] or ()):
            raise PgKerasError(
                f"{argument} is for {given} outputs, but the architecture has {count}",
                "Give dependent_count, and a row of class_values for each output.",
            )
    names = [f"dependent_var_{at}" for at in range(count)] if count > 1 else ["dependent_var"]
    outputs = [_Output(*pair) for pair in zip(names, rows, strict=True)]
    scorer.run(model, outputs, use_gpus)


class _Scorer:
    def __init__(
        self,
        test_table: str | None,
        id_col: str | None,
        independent_varname: str | None,
        output_table: str | None,
        pred_type: PredType,
        constant: float,
    ) -> None:
        self._top, self._threshold = _selection(pred_type)
        self._table = table = open_table(input_name(test_table, "test_table"))
        self._name = output.claim(output_name(output_table, "output_table"))
        self._features = [
            ArrayReader(expression, table, 1 / constant)
            for expression in expressions(table, independent_varname, "independent_varname")
        ]
        self._id, *others = expressions(table, id_col, "id_col")
        if others:
            raise PgKerasError(f"id_col '{excerpt(id_col)}' has several items", "Give one column.")
        self._fields = [
            Field(column_name(self._id.text), "text", cast_to=self._id.type.declared),
            Field("class_name", "text"),
            Field("class_value", "text"),
            Field("prob", "float8"),
            *([] if pred_type == "response" else [Field("rank", "int4")]),
        ]
        output.require_distinct([field.name for field in self._fields], "Rename the id in a view.")

    def run(self, model: StoredModel, outputs: list[_Output], use_gpus: bool | None) -> None:
        with (
            open_machines(default_rules(use_gpus), use_gpus) as machines,
            machines.start_job(Needs(model.architecture, use_gpus)) as job,
        ):
            signature = model.load(job, use_gpus)
            require_count(
                "input", len(signature.inputs), [x.name for x in self._features], self._table
            )
            require_count("output", len(signature.outputs), [y.name for y in outputs], model.table)
            widths = [math.prod(size or 1 for size in shape) for shape in signature.outputs]
            for entry, width in zip(outputs, widths, strict=True):
                _check_width(entry, width)
            output.create(self._name, self._fields)
            for ids, results in job.predict(self._inputs(signature, sum(widths))):
                for entry, scores in zip(outputs, results, strict=True):
                    self._write(ids, entry, scores.reshape(len(ids), -1))

    def _inputs(self, model: Signature, width: int) -> Iterator[tuple[list[Any], list[Floats]]]:
        selected = [x.sql for x in self._features]
        for chunk in scan(self._table, selected, self._id.text, width * _BYTES_PER_OUTPUT_ROW):
            inputs = [
                x.read(chunk, at).reshape(len(chunk), *x.shape)
                for at, x in enumerate(self._features)
            ]
            require_fitting_inputs(model, [(x.name, x.shape) for x in self._features], self._table)
            yield chunk.keys(), inputs

    def _write(self, ids: list[Any], entry: _Output, scores: Floats) -> None:
        classes = entry.classes or [str(at) for at in range(scores.shape[1])]
        scores = scores[:, : len(classes)]  # padding is no class
        order = np.argsort(-scores, axis=1, kind="stable")[:, : self._top]
        ranked = np.take_along_axis(scores, order, axis=1).astype(np.float64)
        kept = np.ones_like(order, bool) if self._threshold is None else ranked > self._threshold
        rows, places = np.nonzero(kept)
        columns = [
            np.array(ids, object)[rows].tolist(),
            [entry.name] * len(rows),
            np.array(classes, object)[order[kept]].tolist(),
            ranked[kept],
            (places + 1).astype(np.int32),
        ]
        filled = [
            replace(f, value=column) for f, column in zip(self._fields, columns, strict=False)
        ]
        output.insert_columns(self._name, filled)


def _selection(pred_type: PredType) -> tuple[int | None, float | None]:
    """How many classes to keep for each example, and above which probability."""
    match pred_type:
        case None | "prob":
            return None, None
        case "response":
            return 1, None
        case int() if pred_type > 0:
            return pred_type, None
        case float() if 0 <= pred_type < 1:
            return None, pred_type
    raise PgKerasError(
        f"invalid pred_type {excerpt(repr(pred_type))}",
        "Give 'response', 'prob', an integer above 0, or a fraction from 0 to below 1.",
    )


def _check_width(entry: _Output, width: int) -> None:
    if entry.classes is None:
        return
    listed, real = len(entry.class_values or ()), len(entry.classes)
    # An array has no rows of unequal length, so a narrower output's row ends in NULLs.
    if real > width or listed < width:
        raise PgKerasError(
            f'class_values has {real} classes for "{entry.name}", '
            f"but the architecture gives {width} values",
            "Give one class for each unit of the output layer.",
        )
