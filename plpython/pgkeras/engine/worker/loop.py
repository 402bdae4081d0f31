"""The training loop: many steps in one call of compiled code, which gathers its own batches."""

from functools import lru_cache
from typing import Any

import tensorflow as tf

from pgkeras.engine.worker.judge import Judge
from pgkeras.engine.worker.network import Network
from pgkeras.engine.worker.optimizer import ResumableOptimizer
from pgkeras.engine.worker.rows import Rows, tensor_specs
from pgkeras.model.specs import Training

# On a CPU, XLA makes dense and recurrent nets several times faster, and convolutions ten times
# slower. These parts of class names mark the layers that it runs badly or cannot compile.
_NOT_FOR_XLA = ("Conv", "Pooling2D", "Pooling3D", "Resizing", "UpSampling", "Spectrogram")
_STEPS_TO_REPAY_XLA = 1000
_KEPT = 4


class TrainingLoop:
    def __init__(self, network: Network, judge: Judge, training: Training) -> None:
        self._network = network
        self._judge = judge
        self._class_weights = training.class_weights
        self.optimizer = ResumableOptimizer(training.optimizer, network)
        self._xla_compiles = True
        self._layout = training.layout
        self.traced = lru_cache(_KEPT)(self._trace)

    def _trace(self, xla_batch_size: int | None) -> Any:
        """XLA needs to know the batch size. Without one, a plain graph takes any."""
        index = tf.TensorSpec((), tf.int32)
        function = tf.function(self._steps, autograph=False, jit_compile=bool(xla_batch_size))
        return function.get_concrete_function(
            tensor_specs(self._layout.inputs),
            tensor_specs(self._layout.answers),
            tf.TensorSpec((None, xla_batch_size), tf.int32),
            index,
            index,
        )

    def suits_xla(self, total_steps: int) -> bool:
        return total_steps >= _STEPS_TO_REPAY_XLA and all(map(_suits_xla, self._network.layers))

    def run(self, rows: Rows, batches: Any, start: int, stop: int, xla: bool) -> float:
        """Steps through `batches[start:stop]`, which hold row numbers, and sums their losses."""
        arguments = (rows.inputs, rows.targets, batches, tf.constant(start), tf.constant(stop))
        if xla and self._xla_compiles:
            try:
                return float(self.traced(batches.shape[1])(*arguments))
            except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError):
                self._xla_compiles = False  # which shows before any step is taken
        return float(self.traced(None)(*arguments))

    def _steps(
        self, inputs: list[Any], targets: list[Any], batches: Any, start: Any, stop: Any
    ) -> Any:
        def step(at: Any, total: Any) -> list[Any]:
            batch = tf.gather(batches, at)
            loss = self._step(
                *([tf.gather(column, batch) for column in side] for side in (inputs, targets))
            )
            return [at + 1, total + loss]

        return tf.while_loop(lambda at, _: at < stop, step, [start, 0.0], parallel_iterations=1)[1]

    def _step(self, inputs: list[Any], targets: list[Any]) -> Any:
        with tf.GradientTape() as tape:
            outputs = self._network.forward(inputs, training=True)
            loss = self._judge.loss(targets, outputs, self._row_weights(targets[0]))
        if variables := self._network.model.trainable_variables:
            self.optimizer.keras.apply(tape.gradient(loss, variables), variables)
        return loss

    def _row_weights(self, target: Any) -> Any:
        if not self._class_weights:
            return None
        weights = dict(self._class_weights)
        table = [weights.get(number, 1.0) for number in range(max(weights) + 2)]
        classes = self._judge.class_numbers(0, target)
        return tf.gather(table, tf.clip_by_value(classes, 0, len(table) - 1))


def _suits_xla(layer: Any) -> bool:
    kind = type(layer)
    return (
        layer.supports_jit
        and "image_preprocessing" not in kind.__module__
        and not any(part in kind.__name__ for part in _NOT_FOR_XLA)
    )
