"""One model on the shards of several nodes, as a `schedule.Learner`."""

import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pgkeras.engine.cluster.agent import Call
from pgkeras.engine.cluster.crew import Crew, Node
from pgkeras.engine.protocol import Request
from pgkeras.model.segments import Shard
from pgkeras.model.shapes import Floats
from pgkeras.model.specs import Objective, Scores
from pgkeras.model.store import Dataset
from pgkeras.model.trials import News, Position, Sums, Trial, Values


class _Weights(NamedTuple):
    values: Values  # the optimizer's too
    are_averaged: bool = False


class SpreadLearner:
    """Each epoch either averages the shards' results, or `hops` from one shard to the next."""

    def __init__(
        self,
        crew: Crew,
        request: Request,
        trial: Trial,
        datasets: Sequence[Dataset],
        hops: bool,
        report: Callable[[News], None],
    ) -> None:
        self._crew, self._request, self._hops = crew, request, hops
        self._shards = [crew.split(dataset, len(crew.nodes)) for dataset in datasets]
        self.dataset_count, self._token = len(datasets), os.urandom(8)
        self._trial = replace(
            trial, weights=None, layer_weights={}, optimizer_state=None, checkpoint=None
        )
        self._positions: list[Position] = [
            (np.random.default_rng([trial.seed, shard.index]), 0) for shard in self._shards[0]
        ]
        # Trials start their rounds on different nodes, and each always on the same.
        self._first = zlib.crc32(f"{trial.training}{trial.architecture.config}".encode())
        self.weights = _Weights([])
        if not trial.checkpoint:
            values, news = self._home.run(request, ("prepare", (trial,)), ("values", ()))
            self.weights = _Weights(values)
            for item in news:
                report(item)

    @property
    def state(self) -> tuple[_Weights, list[Position]]:
        return self.weights, self._positions

    @state.setter
    def state(self, state: tuple[_Weights, list[Position]]) -> None:
        self.weights, self._positions = state

    def epoch(self, number: int, epochs: int) -> float:
        shards, losses = self._shards[0], [0.0] * len(self._shards[0])
        shares = [shard.rows / sum(other.rows for other in shards) for shard in shards]

        def visit(node: Node, at: int) -> Values:
            call = ("one_epoch", (shards[at], self._positions[at]))
            answer = node.run(self._request, self._resume(), call)
            values: Values = answer.result[0]
            self._positions[at], losses[at] = answer.result[1:]
            self._crew.sent["models"] += 2 * sum(value.nbytes for value in values)
            return values

        if self._hops:
            for at in np.roll(range(len(shards)), self._first % len(shards)):
                self.weights = _Weights(visit(self._crew.nodes[at], at))
        else:
            results = self._crew.each(visit, range(len(shards)))
            self.weights = _Weights([_mean(each, shares) for each in zip(*results, strict=True)])
        return float(np.dot(losses, shares))

    def scores(self, dataset: int, most_rows: int | None = None) -> Scores:
        objective, units = self._trial.training.objective, self._trial.units
        shards, setup = self._shards[dataset], [self._resume()]
        self._crew.sent["models"] += (len(shards) + 1) * sum(x.nbytes for x in self.weights.values)
        return spread_scores(self._crew, self._request, setup, shards, objective, units, most_rows)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        self.weights = self.weights._replace(are_averaged=True)
        yield
        self.weights = self.weights._replace(are_averaged=False)

    def stored(self, with_optimizer: bool) -> Any:
        return self._home.run(self._request, self._resume(), ("stored", (with_optimizer,))).result

    @property
    def _home(self) -> Node:
        return self._crew.nodes[self._first % len(self._positions)]

    def _resume(self) -> Call:
        return "resume", (self._token, self._trial, *self.weights)


def spread_scores(
    crew: Crew,
    request: Request,
    setup: Sequence[Call],
    shards: Sequence[Shard],
    objective: Objective,
    units: Mapping[int, Floats],
    most_rows: int | None = None,
) -> Scores:
    """Exact, since a figure such as AUC comes from the sums of all shards."""
    most = most_rows and most_rows // len(shards) + 1

    def add_up(node: Node, shard: Shard) -> Any:
        return node.run(request, *setup, ("sums", (shard, objective, units, most))).result

    total = Sums.total(crew.each(add_up, shards))
    finish = ("scores", (total, objective, shards[0].layout))
    scores: Scores = crew.nodes[0].run(request, *setup, finish).result
    return scores


def _mean(values: Sequence[np.ndarray], shares: Sequence[float]) -> np.ndarray:
    """Counters and seeds are those of the first."""
    if values[0].dtype.kind != "f":
        return values[0]
    changes = (share * (value - values[0]) for value, share in zip(values, shares, strict=True))
    return np.asarray(values[0] + sum(changes), values[0].dtype)  # frozen weights stay exact
