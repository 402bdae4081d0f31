"""Trains one model, by MADlib's iterations or with a watch on the validation loss."""

import math
import pickle
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pgkeras.engine.worker.epochs import Epochs
from pgkeras.engine.worker.judge import Judge
from pgkeras.engine.worker.network import flatten
from pgkeras.engine.worker.programs import Program
from pgkeras.engine.worker.rows import Rows
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.model.trials import Epoch, Iteration, Iterations, Logs, News, Stopping, Trained, Trial

Judged = Sequence[tuple[Judge, Rows]]  # the training rows, and perhaps those for validation

# Losses that clip probabilities stay finite however far the weights run away.
_MOST_GROWTH_OF_LOSS = 3
_ROWS_TO_JUDGE_DIVERGENCE = 4096
_LEAST_GAIN = 1e-4  # smaller gains are kept, but do not prolong training


@dataclass
class _Course:
    """How training has gone so far."""

    epochs: int = 0
    untrained_loss: float = math.nan
    best_loss: float = math.inf
    best_weights: list[Any] = field(default_factory=list)
    last_gain: float = math.inf
    gained_at: int = 0


class TrialRun:
    def __init__(self, program: Program, trial: Trial, report: Callable[[News], None]) -> None:
        """Compiles, which needs no rows."""
        self._program, self._trial, self._report = program, trial, report
        self._network = network = program.network
        if trial.weights is not None:
            network.set_weights(trial.weights)
        for name, arrays in trial.layer_weights.items():
            network.model.get_layer(name).set_weights(arrays)
        loop = program.fresh_loop(trial.training)
        self._optimizer = loop.optimizer
        self._epochs = Epochs(loop, trial.batching, trial.total_steps, trial.seed, report)
        self._variables = loop.variables
        self._course = _Course()
        if trial.checkpoint:
            values, self._epochs.position, self._course = pickle.loads(trial.checkpoint)
            _assign(self._variables, values)
        elif trial.optimizer_state is not None and not loop.optimizer.resume(trial.optimizer_state):
            report("the optimizer starts anew: none of its state is stored for these weights")

    def train(self, datasets: Sequence[Rows]) -> Trained:
        trial, schedule = self._trial, self._trial.schedule
        judged = [(self._program.judge(trial.training.objective, x.layout), x) for x in datasets]
        for judge, rows in judged:
            judge.set_units(trial.units)
            judge.require_known_classes(rows)
        if isinstance(schedule, Iterations):
            with _board(trial.logs) as board:
                self._iterate(schedule, judged, board)
            return Trained(
                flatten(self._network.weights), self._optimizer.state(), self._checkpoint()
            )
        self._watch(schedule, judged)
        checkpoint = self._checkpoint()
        self._keep_best(*judged[0])
        return Trained(flatten(self._network.weights), None, checkpoint)

    def _iterate(self, schedule: Iterations, judged: Judged, board: Any) -> None:
        course = self._course
        for number in range(1, schedule.count + 1):
            began = time.monotonic()
            for epoch in range(1, schedule.epochs + 1):
                loss = self._epochs.run(judged[0][1], epoch, schedule.epochs)
                course.epochs += 1
                if board:
                    board.log_epoch(course.epochs, loss, self._network.weights)
            seconds = time.monotonic() - began
            is_due = number % schedule.evaluated_every == 0 or number == schedule.count
            scores = tuple(judge.evaluate(rows) for judge, rows in judged if is_due)
            if board:
                board.log_scores(course.epochs, scores)
            self._report(Iteration(number, seconds, scores))

    def _watch(self, stopping: Stopping, judged: Judged) -> None:
        course, (judge, rows) = self._course, judged[0]
        deadline = time.monotonic() + (math.inf if stopping.seconds is None else stopping.seconds)
        if not course.epochs:
            course.untrained_loss = judge.evaluate(rows, _ROWS_TO_JUDGE_DIVERGENCE).loss
        patience = stopping.patience or math.inf
        while course.epochs < stopping.epochs and course.epochs - course.gained_at < patience:
            began, course.epochs = time.monotonic(), course.epochs + 1
            loss = self._epochs.run(rows, course.epochs, stopping.epochs)
            with self._optimizer.averaged():
                scores = next((judge.evaluate(held) for judge, held in judged[1:]), None)
                watched = scores.loss if scores else loss
                if not math.isfinite(loss + watched):
                    raise _diverged(f"The loss is not finite in epoch {course.epochs}.")
                is_best = stopping.patience is None or watched < course.best_loss
                if is_best:
                    course.best_loss, course.best_weights = watched, _values(self._network.weights)
            self._report(Epoch(course.epochs, loss, scores, time.monotonic() - began, is_best))
            if watched < course.last_gain - _LEAST_GAIN * min(1, abs(course.untrained_loss)):
                course.last_gain, course.gained_at = watched, course.epochs
            if time.monotonic() > deadline:
                break

    def _keep_best(self, judge: Judge, rows: Rows) -> None:
        _assign(self._network.weights, self._course.best_weights)
        before = self._course.untrained_loss
        after = judge.evaluate(rows, _ROWS_TO_JUDGE_DIVERGENCE).loss
        if not after <= _MOST_GROWTH_OF_LOSS * max(abs(before), 1):
            raise _diverged(f"The loss went from {before:.4g} to {after:.4g}.")

    def _checkpoint(self) -> bytes | None:
        """It passes only through the backend's memory and its nameless files."""
        if not self._trial.will_resume:
            return None
        return pickle.dumps((_values(self._variables), self._epochs.position, self._course))


def _board(logs: Logs | None) -> AbstractContextManager[Any]:
    if logs is None:
        return nullcontext()
    from pgkeras.engine.worker.tensorboard import TensorBoard  # which needs TensorFlow

    return TensorBoard(logs)


def _values(variables: Sequence[Any]) -> list[Any]:
    return [np.array(variable.numpy()) for variable in variables]


def _assign(variables: Sequence[Any], values: Sequence[Any]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)


def _diverged(detail: str) -> PgKerasError:
    return PgKerasError(
        "training diverged",
        "Lower the optimizer's learning_rate, or give it a clipnorm.",
        SqlState.BAD_DATA,
        detail,
    )
