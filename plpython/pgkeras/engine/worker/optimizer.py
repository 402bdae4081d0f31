"""A Keras optimizer, with state that can be stored, resumed and reset."""

import hashlib
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import keras

from pgkeras.engine.worker.backend import backend
from pgkeras.engine.worker.network import Network, assign_flat, count_values, flatten
from pgkeras.model.specs import Optimizer

# Format tag, digest of what the state belongs to, step count. Float32 slots follow.
_HEADER = struct.Struct("<4s32sq")
_FORMAT = b"PKO1"
_STEPS_PER_AVERAGED_STEP = 6


# Keras only computes with these, once it knows that momentum is not 0.
_VARIABLE = ("weight_decay", "beta_1", "beta_2", "rho", "epsilon", "momentum")


def without_numbers(spec: Optimizer) -> Optimizer:
    """Optimizers that are equal after this can share compiled code."""
    variable = _variable_arguments(spec)
    arguments = tuple(
        (name, 0.5 if name in variable else value)
        for name, value in spec.arguments
        if name != "learning_rate"
    )
    return replace(spec, arguments=arguments, decay=0.0)


def _variable_arguments(spec: Optimizer) -> list[str]:
    return [name for name, value in spec.arguments if name in _VARIABLE and value]


class _NotZero(keras.Variable):  # type: ignore[misc]
    """Answers Keras's two tests of momentum while its value is not yet known."""

    def __ne__(self, zero: object) -> bool:
        return True

    def __gt__(self, zero: object) -> bool:
        return True


class _Schedule(keras.optimizers.schedules.LearningRateSchedule):  # type: ignore[misc]
    def __init__(self, rate: Any, decay: Any) -> None:
        self._rate, self._decay = rate, decay

    def __call__(self, step: Any) -> Any:
        return self._rate / (1 + self._decay * keras.ops.cast(step, "float32"))


class ResumableOptimizer:
    def __init__(self, spec: Optimizer, network: Network) -> None:
        """`spec` is one that `without_numbers` gave, and `reset` gives the numbers."""
        kind, arguments = getattr(keras.optimizers, spec.name), dict(spec.arguments)
        arguments["use_ema"], self._averaged_steps = spec.averaged_steps > 0, spec.averaged_steps
        self._default_rate = float(kind().learning_rate)
        names = ("learning_rate", "decay", *_variable_arguments(spec))
        self.numbers = {
            name: (_NotZero if name == "momentum" else keras.Variable)(0.0, trainable=False)
            for name in names
        }
        rate = self.numbers["learning_rate"]
        self.keras = kind(**arguments | {"learning_rate": _Schedule(rate, self.numbers["decay"])})
        for name in names[2:]:
            vars(self.keras)[name] = self.numbers[name]  # unseen by its tracking of variables
        self._network = network
        self._name = spec.name
        self.keras.build(network.model.trainable_variables)
        self._slots = [
            variable
            for variable in self.keras.variables
            if variable.name not in ("iteration", "learning_rate")
        ]
        self._fresh = flatten(self._slots)
        self._swap = backend.compiled(
            self._swap_averages, [], writes=network.model.trainable_variables + self._slots
        )

    def apply(self, gradients: list[Any]) -> None:
        if self._averaged_steps:  # a short span at first, or the untrained weights would linger
            span = keras.ops.cast(self.keras.iterations, "float32") / _STEPS_PER_AVERAGED_STEP + 1
            vars(self.keras)["ema_momentum"] = 1 - 1 / keras.ops.minimum(span, self._averaged_steps)
        self.keras.apply(gradients, self._network.model.trainable_variables)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Puts the moving averages, where they are kept, in place of the weights for a while."""
        self.swap_averages()
        yield
        self.swap_averages()

    def swap_averages(self) -> None:
        if self.keras.use_ema:
            self._swap()

    def reset(self, spec: Optimizer) -> None:
        numbers = {"learning_rate": self._default_rate, "decay": spec.decay, **dict(spec.arguments)}
        for name, variable in self.numbers.items():
            variable.assign(numbers[name])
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
            held = keras.ops.copy(weight)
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
