"""Losses and metrics: what training lowers, and what evaluation reports."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from pgkeras.engine.worker import custom_code
from pgkeras.engine.worker.network import Network
from pgkeras.engine.worker.rows import Rows, tensor_specs
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.model.objectives import BY_OUTPUT, CUSTOM, holds_class_numbers, is_sparse
from pgkeras.model.shapes import Floats
from pgkeras.model.specs import Layout, Objective, Scores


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
        self._units = {at: tf.Variable(tf.ones((2, *outputs[at]))) for at in objective.standardised}
        bound = tf.TensorSpec((), tf.int64)
        signature = [tensor_specs(layout.inputs), tensor_specs(layout.answers), bound, bound]
        self._score_range = tf.function(self._score, input_signature=signature, autograph=False)

    def set_units(self, units: Mapping[int, Floats]) -> None:
        """The centres and then the scales of each standardised output."""
        for at, variable in self._units.items():
            variable.assign(units[at].reshape(variable.shape))

    def require_known_classes(self, rows: Rows) -> None:
        """Compiled code would take a wrong class number in silence."""
        for at, (width, by_number) in enumerate(zip(self._widths, self._by_number, strict=True)):
            target = rows.targets[at]
            if by_number and tf.reduce_any((target < 0) | (target >= width) | (target % 1 != 0)):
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
        penalties = [
            tf.reduce_sum(tf.cast(term, tf.float32)) for term in self._network.model.losses
        ]
        return tf.add_n(terms + penalties)

    def class_numbers(self, output: int, target: Any) -> Any:
        if target.shape.rank > 1 and target.shape[-1] == 1:
            return tf.cast(tf.round(target[..., 0]), tf.int32)
        if self._by_number[output]:
            return tf.cast(target, tf.int32)
        return tf.argmax(target, axis=-1, output_type=tf.int32)

    def evaluate(self, rows: Rows, at_most: int | None = None) -> Scores:
        """Over all rows, or over so many that are spread evenly among them."""
        inputs, targets = rows.inputs, rows.targets
        if at_most and rows.count > at_most:
            spread = tf.range(0, rows.count, rows.count // at_most)
            inputs, targets = ([tf.gather(x, spread) for x in side] for side in (inputs, targets))
        for *_, metric in self._metrics:
            metric.reset_state()
        total = sum(
            float(self._score_range(inputs, targets, start, stop)) * (stop - start)
            for start, stop in self._network.passes(inputs)
        )
        metrics = tuple(float(metric.result()) for *_, metric in self._metrics)
        return Scores(total / inputs[0].shape[0], metrics)

    def _score(self, inputs: list[Any], targets: list[Any], start: Any, stop: Any) -> Any:
        targets = [target[start:stop] for target in targets]
        outputs = self._network.forward([x[start:stop] for x in inputs])
        for at, name, metric in self._metrics:
            pair = [self._label(at, targets[at], name), outputs[at]]
            if at in self._units:
                pair = [self._units[at][0] + self._units[at][1] * side for side in pair]
            metric.update_state(*pair)
        return self.loss(targets, outputs)

    def _output_loss(self, at: int, target: Any, output: Any, row_weights: Any) -> Any:
        label = self._label(at, target, self._objective.losses[at])
        if output.shape.rank > self._ranks[at]:  # the members of an ensemble
            label = tf.repeat(label[:, None], output.shape[1], axis=1)
        if self._weighted:
            row_weights = tf.reshape(row_weights, (-1, *[1] * (output.shape.rank - 2)))
        return self._losses[at](label, output, row_weights)

    def _label(self, output: int, target: Any, function: str) -> Any:
        """The label as class numbers or one-hot, whichever the function takes."""
        if is_sparse(function):
            return self.class_numbers(output, target)
        if self._by_number[output]:
            return tf.one_hot(self.class_numbers(output, target), self._widths[output])
        return target


def _make_metric(name: str, width: int) -> Any:
    if name in BY_OUTPUT:
        name = ("Binary" if width == 1 else "Categorical") + name
    if hasattr(keras.metrics, name):
        return getattr(keras.metrics, name)()
    return keras.metrics.MeanMetricWrapper(getattr(keras.losses, name)().call, name=name)
