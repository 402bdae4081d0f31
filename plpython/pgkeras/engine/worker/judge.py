"""Losses and metrics: what training lowers, and what evaluation reports."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from pgkeras.engine.worker.network import Network
from pgkeras.engine.worker.rows import Rows, tensor_specs
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.model.objectives import BY_OUTPUT, holds_class_numbers, is_sparse
from pgkeras.model.specs import Layout, Objective, Scores


class Judge:
    def __init__(self, network: Network, objective: Objective, layout: Layout) -> None:
        self._network = network
        self._objective = objective
        outputs = network.signature.outputs
        self._widths = network.signature.output_widths
        self._by_number = [
            holds_class_numbers(*label)
            for label in zip(layout.targets, outputs, objective.losses, strict=True)
        ]
        self._losses = [getattr(keras.losses, name)() for name in objective.losses]
        self._metrics = [
            (output, name, _make_metric(name, width))
            for output, width in enumerate(self._widths)
            for name in objective.metrics
        ]
        bound = tf.TensorSpec((), tf.int64)
        signature = [tensor_specs(layout.inputs), tensor_specs(layout.targets), bound, bound]
        self._score_range = tf.function(self._score, input_signature=signature, autograph=False)

    def require_known_classes(self, rows: Rows) -> None:
        """Compiled code would take a wrong class number in silence."""
        for target, width, by_number in zip(
            rows.targets, self._widths, self._by_number, strict=True
        ):
            if by_number and tf.reduce_any((target < 0) | (target >= width) | (target % 1 != 0)):
                raise PgKerasError(
                    f"a label is not a class number from 0 to {width - 1}",
                    "Give the output a unit for each class, or pack the label as a scalar.",
                    SqlState.BAD_DATA,
                )

    def loss(self, targets: Sequence[Any], outputs: Sequence[Any], row_weights: Any = None) -> Any:
        terms = [
            weight * loss(self._label(at, targets[at], name), outputs[at], row_weights)
            for at, (name, loss, weight) in enumerate(
                zip(self._objective.losses, self._losses, self._objective.loss_weights, strict=True)
            )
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

    def evaluate(self, rows: Rows) -> Scores:
        for *_, metric in self._metrics:
            metric.reset_state()
        total = sum(
            float(self._score_range(rows.inputs, rows.targets, start, stop)) * (stop - start)
            for start, stop in self._network.passes(rows.inputs)
        )
        return Scores(total / rows.count, tuple(float(m.result()) for *_, m in self._metrics))

    def _score(self, inputs: list[Any], targets: list[Any], start: Any, stop: Any) -> Any:
        targets = [target[start:stop] for target in targets]
        outputs = self._network.forward([x[start:stop] for x in inputs])
        for at, name, metric in self._metrics:
            metric.update_state(self._label(at, targets[at], name), outputs[at])
        return self.loss(targets, outputs)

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
