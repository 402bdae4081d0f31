"""A Keras optimizer, with state that can be stored, resumed and reset."""

import hashlib
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import keras
import tensorflow as tf

from pgkeras.engine.worker.network import Network, assign_flat, count_values, flatten
from pgkeras.model.specs import Optimizer

# Format tag, digest of what the state belongs to, step count. Float32 slots follow.
_HEADER = struct.Struct("<4s32sq")
_FORMAT = b"PKO1"


class ResumableOptimizer:
    def __init__(self, spec: Optimizer, network: Network) -> None:
        kind, arguments = getattr(keras.optimizers, spec.name), dict(spec.arguments)
        if spec.decay:
            rate = float(kind(**arguments).learning_rate)
            schedule = keras.optimizers.schedules.InverseTimeDecay(rate, 1, spec.decay)
            arguments["learning_rate"] = schedule
        if spec.averaged_steps:
            arguments |= {"use_ema": True, "ema_momentum": 1 - 1 / spec.averaged_steps}
        self._network = network
        self._name = spec.name
        self.keras = kind(**arguments)
        self.keras.build(network.model.trainable_variables)
        self._slots = [
            variable
            for variable in self.keras.variables
            if variable.name not in ("iteration", "learning_rate")
        ]
        self._fresh = flatten(self._slots)
        self._swap = tf.function(self._swap_averages, autograph=False)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Puts the moving averages, where they are kept, in place of the weights for a while."""
        if not self.keras.use_ema:
            yield
            return
        self._swap()
        yield
        self._swap()

    def reset(self) -> None:
        self._assign(0, self._fresh)

    def state(self) -> bytes:
        steps = int(self.keras.iterations.numpy())
        return _HEADER.pack(_FORMAT, self._digest(), steps) + flatten(self._slots)

    def resume(self, state: bytes) -> bool:
        """Takes the state only if it was saved by the same optimizer with the present weights."""
        if len(state) != _HEADER.size + 4 * count_values(self._slots):
            return False
        tag, digest, steps = _HEADER.unpack_from(state)
        if (tag, digest) != (_FORMAT, self._digest()):
            return False
        self._assign(steps, memoryview(state)[_HEADER.size :])
        return True

    def _swap_averages(self) -> None:
        averages = self.keras._model_variables_moving_average
        for weight, average in zip(self._network.model.trainable_variables, averages, strict=True):
            held = tf.convert_to_tensor(weight)
            weight.assign(average)
            average.assign(held)

    def _assign(self, steps: int, slots: bytes | memoryview) -> None:
        self.keras.iterations.assign(steps)
        assign_flat(self._slots, slots)

    def _digest(self) -> bytes:
        weights: list[Any] = self._network.weights
        owner = (
            self._name,
            [weight.trainable for weight in weights],
            [list(slot.shape) for slot in self._slots],
        )
        return hashlib.sha256(repr(owner).encode() + flatten(weights)).digest()
