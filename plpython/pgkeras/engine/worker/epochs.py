"""Cuts rows into batches, epoch after epoch, and feeds them to the loop."""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pgkeras.engine.worker.loop import TrainingLoop
from pgkeras.engine.worker.rows import Rows
from pgkeras.model.specs import Batching
from pgkeras.model.trials import Position
from pgkeras.model.windows import epoch_windows, window_span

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
    def position(self) -> Position:
        return self._random, self._next_step

    @position.setter
    def position(self, position: Position) -> None:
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
        batching, size = self._batching, self._batching.batch_size
        steps, span = -(-rows.count // size), window_span(rows.count, rows.window_rows, size)
        step = 0 if batching.shuffle else self._next_step
        windows = epoch_windows(rows.count, span, batching, step, self._random)
        for sides, order in rows.arranged(windows, span):
            run = partial(self._loop.steps.run, *sides)
            whole = -(-len(order) // size) if batching.whole_batches else len(order) // size
            # Every window gives the loop one shape, or it would be compiled again.
            batches, start = np.resize(order, (-(-span // size), size)), 0
            while start < whole:
                stop, began = min(whole, start + self._steps_per_call), time.monotonic()
                loss = run(batches, start, stop)
                is_quick = time.monotonic() - began < _SECONDS_PER_CALL
                if stop - start == self._steps_per_call and is_quick:
                    self._steps_per_call *= 4
                step, start = step + stop - start, stop
                yield step, steps, loss
            if len(order) > whole * size:
                step += 1
                yield step, steps, run(order[None, whole * size :], 0, 1)
        self._next_step = step % steps
