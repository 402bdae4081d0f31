"""Training with a watch on the validation loss: early stopping, best weights and divergence."""

import math
import time
from collections.abc import Iterator
from typing import Any

from pgkeras.engine.worker.epochs import Epochs
from pgkeras.engine.worker.judge import Judge
from pgkeras.engine.worker.network import Network
from pgkeras.engine.worker.optimizer import ResumableOptimizer
from pgkeras.engine.worker.rows import Rows
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.model.specs import Epoch, Stopping

# Losses that clip probabilities stay finite however far the weights run away.
_MOST_GROWTH_OF_LOSS = 3
_ROWS_TO_JUDGE_DIVERGENCE = 4096
_LEAST_GAIN = 1e-4  # smaller gains are kept, but do not prolong training


def fit(
    network: Network,
    optimizer: ResumableOptimizer,
    epochs: Epochs,
    training: tuple[Rows, Judge],
    validation: tuple[Rows, Judge] | None,
    stopping: Stopping,
) -> Iterator[Epoch]:
    rows, judge = training
    untrained = judge.evaluate(rows, _ROWS_TO_JUDGE_DIVERGENCE).loss
    kept: list[Any] = []
    best = last_gain = math.inf
    gained_at = 0
    for number in range(1, stopping.epochs + 1):
        began = time.monotonic()
        loss = epochs.run(rows, number, stopping.epochs)
        with optimizer.averaged():
            scores = validation[1].evaluate(validation[0]) if validation else None
            watched = scores.loss if scores else loss
            if not math.isfinite(loss + watched):
                raise _diverged(f"The loss is not finite in epoch {number}.")
            is_best = stopping.patience is None or watched < best
            if is_best:
                best, kept = watched, [weight.value.read_value() for weight in network.weights]
        yield Epoch(number, loss, scores, time.monotonic() - began, is_best)
        if watched < last_gain - _LEAST_GAIN * min(1, abs(untrained)):
            last_gain, gained_at = watched, number
        elif stopping.patience is not None and number - gained_at >= stopping.patience:
            break
    for weight, value in zip(network.weights, kept, strict=True):
        weight.assign(value)
    trained = judge.evaluate(rows, _ROWS_TO_JUDGE_DIVERGENCE).loss
    if not trained <= _MOST_GROWTH_OF_LOSS * max(abs(untrained), 1):
        raise _diverged(f"The loss went from {untrained:.4g} to {trained:.4g}.")


def _diverged(detail: str) -> PgKerasError:
    return PgKerasError(
        "training diverged",
        "Lower the optimizer's learning_rate, or give it a clipnorm.",
        SqlState.BAD_DATA,
        detail,
    )
