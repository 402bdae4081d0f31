"""Stands in for a worker's job, and spreads its calls over the nodes."""

import os
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from pgkeras.engine.cluster.agent import Call
from pgkeras.engine.cluster.crew import Crew, Node
from pgkeras.engine.cluster.learner import SpreadLearner, spread_scores
from pgkeras.engine.protocol import Progress, Request
from pgkeras.engine.schedule import Schedule
from pgkeras.model.shapes import Floats
from pgkeras.model.specs import Architecture, Objective, Scores, Servable
from pgkeras.model.store import Dataset
from pgkeras.model.trials import News, Trial


class Relay:
    def __init__(
        self, crew: Crew, request: Request, connection: Connection, searches: bool
    ) -> None:
        self._crew, self._request, self._connection = crew, request, connection
        self._searches = searches
        self._setup: list[Call] = []  # which every remote call repeats
        self._model: tuple[str, Servable] | None = None
        self._datasets: list[Dataset] = []

    def build(self, architecture: Architecture, seed: int, use_gpu: bool) -> Any:
        self._architecture, self._model = architecture, None
        self._setup = [("build", (architecture, seed, use_gpu))]
        with self._crew.free_node() as node:
            return node.run(self._request, *self._setup).result

    def set_weights(self, weights: bytes) -> None:
        self._setup[1:] = [("set_weights", (weights,))]
        self._model = os.urandom(16).hex(), Servable(None, self._architecture, weights)

    def prepare(self, trial: Trial) -> None:
        self._trial = trial

    def train(self, datasets: Sequence[Dataset], trial: Trial | None) -> Any:
        crew, trial = self._crew, trial or self._trial
        size = sum(part.size for dataset in datasets for part in dataset.parts)
        fits = all(size <= node.segment.room_for_rows for node in crew.nodes)
        if len(crew.nodes) > 1 and not (self._searches and fits):
            hops = self._searches
            learner = SpreadLearner(crew, self._request, trial, datasets, hops, self._report)
            return Schedule(learner, trial, self._report).run()
        whole = [crew.split(dataset, 1)[0] for dataset in datasets]
        with crew.free_node() as node:
            trained, news = node.run(self._request, ("train", (whole, trial)))
        crew.sent["models"] += sum(len(part or b"") for part in vars(trained).values())
        for item in news:
            self._report(item)
        return trained

    def attach(self, dataset: Dataset) -> int:
        self._datasets.append(dataset)
        return len(self._datasets) - 1

    def evaluate(self, dataset: int, objective: Objective) -> Scores:
        shards = self._crew.split(self._datasets[dataset], len(self._crew.nodes))
        return spread_scores(self._crew, self._request, self._setup, shards, objective, {})

    def predict(self, inputs: Sequence[Floats]) -> Any:
        if self._model:
            return self.score(*self._model, inputs, None)
        return self._crew.nodes[0].run(self._request, *self._setup, ("predict", (inputs,))).result

    def score(
        self, digest: str, model: Servable | None, inputs: Sequence[Floats], layer: str | None
    ) -> list[Floats] | None:
        """None asks for the model."""

        def score_part(node: Node, *part: Floats) -> Any:
            def call(sent: Servable | None) -> Any:
                return node.run(self._request, ("score", (digest, sent, part, layer))).result

            return call(None) or (model and call(model))

        count = min(len(self._crew.nodes), len(inputs[0]))
        parts = self._crew.each(score_part, *(np.array_split(x, count) for x in inputs))
        self._crew.sent["rows"] += sum(x.nbytes for x in inputs)
        return list(map(np.concatenate, zip(*parts, strict=True))) if all(parts) else None

    def _report(self, news: News) -> None:
        self._connection.send(Progress(news))
