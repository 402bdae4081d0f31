"""Trains many configurations on packed tables, and writes the three tables that hold them."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cache

from pgkeras import __version__
from pgkeras.db import engine, output, spi
from pgkeras.db.engine import Needs
from pgkeras.db.output import Field
from pgkeras.db.progress import JobProgress
from pgkeras.errors import PgKerasError
from pgkeras.madlib import fit_output
from pgkeras.madlib.architectures import read_architecture
from pgkeras.madlib.configuration import Configuration, TrainingData, parse_params
from pgkeras.madlib.fit_output import ModelTables, Outcome
from pgkeras.madlib.grids import Choice
from pgkeras.madlib.params import Functions
from pgkeras.madlib.stored import StoredModel
from pgkeras.model.specs import Architecture, Signature
from pgkeras.model.store import Dataset
from pgkeras.model.trials import Iteration, News, Trained, Trial
from pgkeras.search.runner import Search
from pgkeras.search.shelf import Shelf
from pgkeras.search.strategies import Rounds, Run, Stage


@dataclass
class Entry:
    choice: Choice
    setup: Configuration
    weight_count: int
    outcome: Outcome = field(default_factory=Outcome)
    stage: Stage | None = None
    error: str | None = None


class ManyFits(ExitStack):
    """The trainer of a search. Every configuration gets the seed that a lone fit would."""

    def __init__(
        self,
        data: TrainingData,
        model_arch_table: str | None,
        functions: Functions,
        use_gpus: bool,
        tables: ModelTables,
    ) -> None:
        super().__init__()
        self._data, self._functions, self._use_gpus, self.tables = data, functions, use_gpus, tables
        self.architecture = cache(lambda model_id: read_architecture(model_arch_table, model_id))
        self._signature = cache(self._build)
        self.machines = self.enter_context(data.source.machines(use_gpus, searches=True))
        self._shelf = self.enter_context(Shelf())
        self._seed = spi.random_seed()
        self.entries: dict[int, Entry] = {}
        self.started, self._start = fit_output.clock(), time.monotonic()
        self.iterations, self.frequency = 0, 0  # of the latest round
        self._step, self._earlier_iterations = -1, 0  # of Hyperband

    def add(
        self,
        key: int,
        choice: Choice,
        earlier: StoredModel | None = None,
        state: bytes | None = None,
    ) -> None:
        """Checks a configuration. `earlier` is a model to go on from."""
        params = parse_params(choice.compile_params, choice.fit_params, self._functions)
        model = earlier or self.architecture(choice.model_id)
        setup = Configuration(model, *params, self._data, self._use_gpus)
        signature = self._signature(model.architecture)
        setup.require_fit(signature)
        if earlier and earlier.weights:  # which need not all be in memory at once
            self._shelf.put(key, Trained(earlier.weights, state or b"", None))
            setup.model = replace(earlier, weights=None)
        self.entries[key] = Entry(choice, setup, signature.weight_count)

    def search(self, rounds: Rounds, iterations: int, frequency: int | None, shown: str) -> int:
        """Returns the best key. `iterations` holds for runs without a budget of their own."""
        self._default_iterations, self._wanted_frequency = iterations, frequency
        with JobProgress(shown) as progress:
            progress.update(phase="reading")
            with engine.lease() as lease:
                self._datasets = self._data.load(lease)
                search = Search(self, self.machines, progress)
                search.run(rounds)
        return search.best

    def needs(self, run: Run) -> Needs:
        step = run.stage.bracket - run.stage.round if run.stage else 0
        if step != self._step:
            self._step, self._earlier_iterations = step, self._earlier_iterations + self.iterations
            self.iterations, wanted = run.budget or self._default_iterations, self._wanted_frequency
            self.frequency = (
                wanted if wanted and 1 <= wanted <= self.iterations else self.iterations
            )
        return self.entries[run.key].setup.needs

    def start(self, run: Run, seconds_left: float | None) -> tuple[Trial, Sequence[Dataset]]:
        trial = self.entries[run.key].setup.trial(
            self.iterations, self.frequency, self._seed, run.key
        )
        if earlier := self._shelf.get(run.key):
            trial = replace(trial, **vars(earlier))
        return replace(trial, will_resume=run.may_go_on), self._datasets

    def hear(self, run: Run, news: News) -> None:
        entry = self.entries[run.key]
        if isinstance(news, Iteration):
            entry.outcome.record(news, time.monotonic() - self._start, self._earlier_iterations)
        spi.info(f"mst_key {run.key}: {entry.setup.describe(news, self.iterations)}")

    def finish(self, run: Run, outcome: Trained | PgKerasError) -> float:
        entry = self.entries[run.key]
        entry.stage = run.stage
        if isinstance(outcome, PgKerasError):  # it keeps what weights it had
            entry.error, entry.outcome = outcome.in_full, Outcome()
            return float("inf")
        self._shelf.put(run.key, outcome)
        return (entry.outcome.validation or entry.outcome.training)[-1].loss

    def data_fields(self) -> list[Field]:
        encoding = self._data.encoding
        return [
            Field("dependent_varname", "text[]", [label.item for label in encoding.labels]),
            Field("independent_varname", "text[]", encoding.features),
        ]

    def closing_fields(self) -> list[Field]:
        """With which both kinds of summary end."""
        encoding = self._data.encoding
        return [
            Field("start_training_time", "timestamp", self.started),
            Field("end_training_time", "timestamp", fit_output.clock()),
            Field("madlib_version", "text", __version__),
            Field(
                "num_classes", "int4[]", [(y or (1,))[-1] for y in self._data.source.layout.targets]
            ),
            *(label.field for label in encoding.labels),
            Field("dependent_vartype", "text[]", encoding.label_types),
            Field("normalizing_const", "float4", encoding.normalizing_const),
        ]

    def write(
        self,
        summary: list[Field],
        more_info: Callable[[Entry], list[Field]],
        limit: int | None = None,
    ) -> None:
        """A rehearsal needs no more than a `limit` of 1."""
        keys = sorted(self.entries)[:limit]
        entries = self.entries.values()
        has_more_metrics = any(entry.setup.figures.needs_column for entry in entries)
        has_errors = any(entry.error for entry in entries)
        infos = []
        for key in keys:  # columns that MADlib lacks come last, and only where some row needs them
            entry = self.entries[key]
            infos.append(self._info(key) + more_info(entry))
            if has_more_metrics:
                infos[-1] += fit_output.further_metric_fields(entry.outcome, entry.setup.figures)
            if has_errors:
                infos[-1].append(Field("error", "text", entry.error))
        info = self.tables.emptied(2, infos[0], primary_key="mst_key")
        models = self.tables.emptied(0, self._model(keys[0]))
        for key, fields in zip(keys, infos, strict=True):
            output.insert_row(info, fields)
            output.insert_row(models, self._model(key))
        output.insert_row(self.tables.emptied(1, summary), summary)

    def _build(self, architecture: Architecture) -> Signature:
        needs = Needs(architecture, self._use_gpus, trains=True)
        with self.machines.start_job(needs, is_one_of_many=True) as job:
            return job.build(architecture, self._seed, self._use_gpus)

    def _model(self, key: int) -> list[Field]:
        trained = self._shelf.get(key)
        weights, state = (
            (trained.weights, trained.optimizer_state or None) if trained else (None, None)
        )
        return [
            Field("mst_key", "int4", key),
            Field("model_weights", "bytea", weights),
            Field("model_arch", "json", self.entries[key].setup.model.json),
            Field("__dist_key__", "int4", 0),
            fit_output.state_field(weights, state),
        ]

    def _info(self, key: int) -> list[Field]:
        entry = self.entries[key]
        return [
            Field("mst_key", "int4", key),
            *choice_fields(entry.choice),
            Field("model_type", "text", "madlib_keras"),
            Field("model_size", "float8", 4 * entry.weight_count / 1024),
            Field("metrics_elapsed_time", "float8[]", entry.outcome.elapsed or None),
            Field("metrics_type", "text[]", entry.setup.figures.metrics_type),
            Field("loss_type", "text", entry.setup.params.loss_type),
            *fit_output.history_fields(entry.outcome, entry.setup.figures),
        ]


def choice_fields(choice: Choice) -> list[Field]:
    return list(map(Field, Choice._fields, ("int4", "text", "text"), choice))
