"""Cuts rows into batches, epoch after epoch, and feeds them to the loop."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pgkeras.engine.worker.loop import TrainingLoop
from pgkeras.engine.worker.rows import Rows
from pgkeras.model.specs import Batching

_SECONDS_BETWEEN_REPORTS = 10
_SECONDS_PER_CALL = 1


class Epochs:
    def __init__(
        self,
        loop: TrainingLoop,
        batching: Batching,
        total_steps: int,
        seed: int,
        report: Callable[[str], None],
    ) -> None:
        self._loop = loop
        self._batching = batching
        loop.steps.prepare(batching.batch_size, total_steps)
        self._random = np.random.default_rng(seed)
        self._report = report
        self._steps_per_call = 16
        self._last_report = time.monotonic()
        self._next_step = 0  # unshuffled epochs of `steps_per_epoch` go on where the last one ended

    @property
    def position(self) -> tuple[np.random.Generator, int]:
        """All that decides the batches to come."""
        return self._random, self._next_step

    @position.setter
    def position(self, position: tuple[np.random.Generator, int]) -> None:
        self._random, self._next_step = position

    def run(self, rows: Rows, number: int, epochs: int) -> float:
        """Trains for one of so many epochs, and returns the mean loss of its batches."""
        total = 0.0
        for step, steps, loss in self._calls(rows):
            total += loss
            if time.monotonic() - self._last_report > _SECONDS_BETWEEN_REPORTS:
                self._report(f"epoch {number} of {epochs}: batch {step} of {steps}")
                self._last_report = time.monotonic()
        return total / self._batching.steps(rows.count)

    def _calls(self, rows: Rows) -> Iterator[tuple[int, int, float]]:
        """Trains, and yields its place and the summed losses after each call of the loop."""
        size, shuffle = self._batching.batch_size, self._batching.shuffle
        order = np.arange(rows.count, dtype=np.int32)
        if shuffle is True:
            self._random.shuffle(order)
        steps = -(-rows.count // size)
        if self._batching.whole_batches:
            order = np.resize(order, steps * size)
        whole = len(order) // size
        grid = order[: whole * size].reshape(whole, size)
        batches = self._random.permutation(grid) if shuffle == "batch" else grid
        run = partial(self._loop.steps.run, rows.inputs, rows.targets)

        step = 0 if shuffle else self._next_step
        end = min(steps, step + self._batching.steps(rows.count))
        self._next_step = end % steps
        while step < min(end, whole):
            stop = min(end, whole, step + self._steps_per_call)
            began = time.monotonic()
            loss = run(batches, step, stop)
            if stop - step == self._steps_per_call and time.monotonic() - began < _SECONDS_PER_CALL:
                self._steps_per_call *= 4
            step = stop
            yield step, steps, loss
        if end > whole:
            yield steps, steps, run(order[None, whole * size :], 0, 1)
