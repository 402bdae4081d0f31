"""One model's training as a worker gets it, and what the worker says of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from pgkeras.model.shapes import Floats
from pgkeras.model.specs import Architecture, Batching, Scores, Training

Values: TypeAlias = list[np.ndarray]  # of variables
Position: TypeAlias = tuple[np.random.Generator, int]  # all that decides the batches to come


@dataclass(frozen=True)
class Stopping:
    """Epochs, with a watch on the validation loss. A resumed trial counts on."""

    epochs: int
    patience: int | None  # epochs without a better validation loss; None keeps the last weights
    seconds: float | None = None  # after which no further epoch starts


@dataclass(frozen=True)
class Iterations:
    """MADlib's schedule: every dataset is evaluated after some iterations, and after the last."""

    count: int
    epochs: int  # in each
    evaluated_every: int


@dataclass(frozen=True)
class Logs:
    """For TensorBoard."""

    folder: str
    histogram_every: int
    metric_names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Trial:
    architecture: Architecture
    training: Training
    batching: Batching
    schedule: Stopping | Iterations
    total_steps: int  # which decide whether compiling pays
    seed: int
    use_gpu: bool = False
    weights: bytes | None = None
    optimizer_state: bytes | None = None
    layer_weights: Mapping[str, Sequence[Floats]] = field(default_factory=dict)
    units: Mapping[int, Floats] = field(default_factory=dict)  # as Judge.set_units takes them
    checkpoint: bytes | None = None  # from which it goes on exactly as if it had never paused
    will_resume: bool = False
    logs: Logs | None = None


@dataclass(frozen=True)
class Epoch:
    number: int
    loss: float  # the mean of its batches
    validation: Scores | None
    seconds: float
    is_best: bool  # so far


@dataclass(frozen=True)
class Iteration:
    number: int
    seconds: float
    scores: tuple[Scores, ...]  # for each dataset, if they were evaluated


News: TypeAlias = str | Epoch | Iteration


@dataclass(frozen=True)
class Trained:
    weights: bytes
    optimizer_state: bytes | None  # after Iterations
    checkpoint: bytes | None


class Sums(NamedTuple):
    """What scores are made from. Those of several shards add up."""

    rows: int
    loss: float
    metrics: Values

    @classmethod
    def total(cls, parts: Sequence["Sums"]) -> "Sums":
        rows, losses, metrics = zip(*parts, strict=True)
        return cls(
            sum(rows), sum(losses), [np.sum(each, axis=0) for each in zip(*metrics, strict=True)]
        )
