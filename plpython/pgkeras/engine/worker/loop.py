"""A training step, and the back end's loop over it."""

from typing import Any

from keras import ops

from pgkeras.engine.worker.backend import backend
from pgkeras.engine.worker.judge import Judge
from pgkeras.engine.worker.network import Network
from pgkeras.engine.worker.optimizer import ResumableOptimizer
from pgkeras.model.specs import Training


class TrainingLoop:
    def __init__(self, network: Network, judge: Judge, training: Training) -> None:
        self._network = network
        self._judge = judge
        self._class_weights = training.class_weights
        self.optimizer = optimizer = ResumableOptimizer(training.optimizer, network)
        self.variables = network.model.variables + optimizer.keras.variables
        shapes = training.layout.inputs, training.layout.answers
        self.steps = backend.Steps(
            self._step, network.model, [*self.variables, *optimizer.numbers.values()], shapes
        )

    def _step(self, inputs: list[Any], targets: list[Any]) -> Any:
        def loss_of() -> Any:
            outputs = self._network.forward(inputs, training=True)
            return self._judge.loss(targets, outputs, self._row_weights(targets[0]))

        loss, gradients = backend.loss_and_gradients(loss_of, self._network.model)
        if gradients:
            self.optimizer.apply(gradients)
        return loss

    def _row_weights(self, target: Any) -> Any:
        if not self._class_weights:
            return None
        weights = dict(self._class_weights)
        table = [weights.get(number, 1.0) for number in range(max(weights) + 2)]
        classes = self._judge.class_numbers(0, target)
        return ops.take(ops.convert_to_tensor(table), ops.clip(classes, 0, len(table) - 1))
