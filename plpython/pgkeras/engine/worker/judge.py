"""Losses and metrics: what training lowers, and what evaluation reports."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from pgkeras.engine.worker import custom_code
from pgkeras.engine.worker.backend import backend
from pgkeras.engine.worker.network import Network
from pgkeras.engine.worker.rows import Rows, Sides
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.model.objectives import BY_OUTPUT, CUSTOM, holds_class_numbers, is_sparse
from pgkeras.model.shapes import Floats
from pgkeras.model.specs import Layout, Objective, Scores
from pgkeras.model.store import Runs
from pgkeras.model.trials import Sums

_BUILT_BY_A_BATCH = ("R2Score",)  # makes most of its variables when it first sees one


class Judge:
    def __init__(self, network: Network, objective: Objective, layout: Layout) -> None:
        self._network = network
        self._objective = objective
        self._weighted = layout.weighted
        outputs = network.signature.outputs
        self._ranks = [1 + len(shape) for shape in outputs]
        self._widths = network.signature.output_widths
        self._by_number = [
            holds_class_numbers(*label)
            for label in zip(layout.targets, outputs, objective.losses, strict=True)
        ]
        custom = {CUSTOM + function.name: function for function in objective.custom}
        self._losses = [
            custom_code.loss(custom[name]) if name in custom else getattr(keras.losses, name)()
            for name in objective.losses
        ]
        self._metrics = [
            (
                output,
                name,
                custom_code.metric(custom[name]) if name in custom else _make_metric(name, width),
            )
            for output, width in enumerate(self._widths)
            for name in objective.metrics
        ]
        self._units = {
            at: keras.Variable("ones", (2, *outputs[at]), trainable=False)
            for at in objective.standardised
        }
        shapes = layout.inputs, layout.answers
        for at, name, metric in self._metrics:
            if not metric.variables or name in _BUILT_BY_A_BATCH:
                blank = ops.zeros((2, *layout.targets[at]))
                metric.update_state(
                    self._label(at, blank, name),
                    ops.zeros((2, *(size or 1 for size in outputs[at]))),
                )
        self._sums = [variable for *_, metric in self._metrics for variable in metric.variables]
        self._compiled_score = backend.compiled(
            self._score,
            shapes,
            reads=[*network.model.variables, *self._units.values()],
            writes=self._sums,
        )

    def set_units(self, units: Mapping[int, Floats]) -> None:
        """The centres and then the scales of each standardised output."""
        for at, variable in self._units.items():
            variable.assign(units[at].reshape(variable.shape))

    def require_known_classes(self, rows: Rows) -> None:
        """Compiled code would take a wrong class number in silence."""
        for at, (width, by_number) in enumerate(zip(self._widths, self._by_number, strict=True)):
            pieces = rows.target_pieces(at) if by_number else ()
            if any(((y < 0) | (y >= width) | (y != y.round())).any() for y in pieces):
                raise PgKerasError(
                    f"a label is not a class number from 0 to {width - 1}",
                    "Give the output a unit for each class, or pack the label as a scalar.",
                    SqlState.BAD_DATA,
                )

    def loss(self, targets: Sequence[Any], outputs: Sequence[Any], row_weights: Any = None) -> Any:
        if self._weighted:
            row_weights = targets[-1]
        terms = [
            weight * self._output_loss(at, targets[at], outputs[at], row_weights)
            for at, weight in enumerate(self._objective.loss_weights)
        ]
        penalties = [ops.sum(ops.cast(term, "float32")) for term in self._network.model.losses]
        return sum(terms[1:] + penalties, terms[0])

    def class_numbers(self, output: int, target: Any) -> Any:
        if len(target.shape) > 1 and target.shape[-1] == 1:
            return ops.cast(ops.round(target[..., 0]), "int32")
        if self._by_number[output]:
            return ops.cast(target, "int32")
        return ops.argmax(target, axis=-1)

    def evaluate(self, rows: Rows, at_most: int | None = None) -> Scores:
        return self._scores(*self._add_up(rows, at_most))

    def sums(self, rows: Rows, at_most: int | None) -> Sums:
        return Sums(*self._add_up(rows, at_most), [np.array(x.numpy()) for x in self._sums])

    def scores(self, sums: Sums) -> Scores:
        for variable, value in zip(self._sums, sums.metrics, strict=True):
            variable.assign(value)
        return self._scores(sums.rows, sums.loss)

    def _scores(self, rows: int, loss: float) -> Scores:
        return Scores(loss / rows, tuple(float(metric.result()) for *_, metric in self._metrics))

    def _add_up(self, rows: Rows, at_most: int | None) -> tuple[int, float]:
        """Over all rows, or over so many that are spread evenly among them."""
        step = rows.count // at_most if at_most and rows.count > at_most else 1
        count = -(-rows.count // step)

        def read(start: int, stop: int) -> Sides:
            if step == 1:
                return rows.between(start, stop)
            return rows.take(Runs(np.arange(start, stop) * step, np.ones(stop - start, int)))

        for *_, metric in self._metrics:
            metric.reset_state()
        total = sum(
            float(self._compiled_score(*read(start, stop))) * (stop - start)
            for start, stop in self._network.passes(count, rows.layout.inputs)
        )
        return count, total

    def _score(self, inputs: list[Any], targets: list[Any]) -> Any:
        outputs = self._network.forward(inputs)
        for at, name, metric in self._metrics:
            pair = [self._label(at, targets[at], name), outputs[at]]
            if at in self._units:
                pair = [self._units[at][0] + self._units[at][1] * side for side in pair]
            metric.update_state(*pair)
        return self.loss(targets, outputs)

    def _output_loss(self, at: int, target: Any, output: Any, row_weights: Any) -> Any:
        label = self._label(at, target, self._objective.losses[at])
        if len(output.shape) > self._ranks[at]:  # the members of an ensemble
            label = ops.repeat(label[:, None], output.shape[1], axis=1)
        if self._weighted:
            row_weights = ops.reshape(row_weights, (-1, *[1] * (len(output.shape) - 2)))
        return self._losses[at](label, output, row_weights)

    def _label(self, output: int, target: Any, function: str) -> Any:
        """The label as class numbers or one-hot, whichever the function takes."""
        if is_sparse(function):
            return self.class_numbers(output, target)
        if self._by_number[output]:
            return ops.one_hot(self.class_numbers(output, target), self._widths[output])
        return target


def _make_metric(name: str, width: int) -> Any:
    if name in BY_OUTPUT:
        name = ("Binary" if width == 1 else "Categorical") + name
    if hasattr(keras.metrics, name):
        return getattr(keras.metrics, name)()
    return keras.metrics.MeanMetricWrapper(getattr(keras.losses, name)().call, name=name)
