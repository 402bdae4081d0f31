"""keras.tune: a search over the options of keras.train, whose best trial becomes the version."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pgkeras.api.arguments import choice, in_range
from pgkeras.api.training.channels import with_channels
from pgkeras.api.training.options import Arguments, Options
from pgkeras.api.training.project import Project
from pgkeras.api.training.session import Session
from pgkeras.api.training.tuning_space import Point, TuningSpace
from pgkeras.db import spi
from pgkeras.db.boundary import sql_function
from pgkeras.db.engine import Needs
from pgkeras.db.machines import Machines, default_rules, open_machines
from pgkeras.errors import PgKerasError
from pgkeras.model.specs import Architecture, Signature
from pgkeras.model.store import Dataset
from pgkeras.model.trials import Epoch, News, Trained, Trial
from pgkeras.search import strategies
from pgkeras.search.runner import Search
from pgkeras.search.shelf import Shelf
from pgkeras.search.space import MAX_CONFIGURATIONS, Sampler, grid
from pgkeras.search.strategies import Rounds, Run

__all__ = ["Arguments", "tune"]

_METHODS = ("tpe", "hyperband", "random", "grid")
_TRIALS = 20
_ETA = 3
_HYPERBAND_EPOCHS, _HYPERBAND_STEPS = 27, 500  # the most that one trial gets, by default
_MOST_HALVINGS = 3


@dataclass
class _Entry:
    point: Point
    session: Session | None = None
    status: str | None = None  # until it has run
    error: str | None = None


@sql_function(needs="train")
def tune(
    arguments: Arguments,
    space: str | None,
    method: str | None,
    trials: int | None,
    time_budget: str | None,
) -> spi.Row:
    method, options = choice(method, "method", _METHODS), Options(arguments)
    if options.task in ("pca", "forecast"):
        raise PgKerasError(f"task {options.task} has nothing to tune", "Use keras.train().")
    in_range(trials, "trials", 1, MAX_CONFIGURATIONS)
    seconds = spi.scalar("SELECT keras._as_number($1, 'interval')", (time_budget, "text"))
    if seconds is not None and seconds <= 0:
        raise PgKerasError("time_budget must be positive", "Write, for example, '10 minutes'.")
    if arguments.validation_fraction == 0:
        raise _nothing_held_out()
    if arguments.channels is not None:
        options = Options(with_channels(arguments, options.needs_target))
    defined = TuningSpace(space, options, is_grid=method == "grid")
    points = list(grid(defined.define))[:trials] if method == "grid" else None
    with Project(options) as project, Shelf() as shelf:
        rules = options.given.distribution_rules or default_rules(options.use_gpu)
        machines = project.enter_context(open_machines(rules, options.use_gpu, searches=True))
        project.read()
        if not project.examples.held_rows:
            raise _nothing_held_out()
        tuner = _Tuner(project, machines, defined, shelf, options, method)
        left = seconds - (time.monotonic() - project.began) if seconds else None
        search = Search(tuner, machines, project.progress, left)
        search.run(tuner.rounds(points, trials, has_deadline=bool(seconds)))
        session, trained = tuner.entries[search.best].session, shelf.get(search.best)
        assert session and trained
        result = project.measure_anew(session, trained.weights, is_one_of_many=True)
        return project.publish(*result, tuner.rows(search))


class _Tuner:
    def __init__(
        self,
        project: Project,
        machines: Machines,
        space: TuningSpace,
        shelf: Shelf,
        base: Options,
        method: str,
    ) -> None:
        self._project, self._space, self._shelf, self._base = project, space, shelf, base
        self._machines, self._method = machines, method
        self._signatures: dict[Architecture, Signature] = {}
        self._best_loss = math.inf
        self.entries: dict[int, _Entry] = {}

    def rounds(self, points: list[Point] | None, trials: int | None, has_deadline: bool) -> Rounds:
        if points is not None:
            self.entries = dict(enumerate(map(_Entry, points), 1))
            return strategies.all_at_once(self.entries)
        self._sampler = Sampler(self._space.define, self._project.seed, self._method == "tpe")
        if self._space.is_default and self._method != "hyperband":  # so tuning never does worse
            self.entries[1] = _Entry(Point({}, {}))
        most = trials or (MAX_CONFIGURATIONS if has_deadline else None)
        if self._method == "hyperband":
            return self._hyperband(most)
        size = self._machines.jobs * (1 if self._method == "tpe" else _TRIALS)
        return strategies.in_waves(self._draw, self._sampler.tell, most or _TRIALS, size)

    def needs(self, run: Run) -> Needs:
        entry, seed = self.entries[run.key], self._project.seed
        if entry.session is None:
            entry.session = self._project.session(self._space.options(entry.point))
            if signature := self._signatures.get(architecture := entry.session.architecture):
                entry.session.plan(signature, seed)
            else:
                with self._machines.start_job(entry.session.needs, is_one_of_many=True) as job:
                    self._signatures[architecture] = entry.session.inspect(job, seed)
        return entry.session.needs

    def start(self, run: Run, seconds_left: float | None) -> tuple[Trial, Sequence[Dataset]]:
        session, earlier = self._session(run.key), self._shelf.get(run.key)
        epochs = run.budget or session.stopping.epochs
        trial = replace(
            session.trial,
            schedule=replace(session.stopping, epochs=epochs, seconds=seconds_left),
            checkpoint=earlier.checkpoint if earlier else None,
            will_resume=run.may_go_on,
        )
        return trial, self._project.encoded.datasets(session.labelling)

    def hear(self, run: Run, news: News) -> None:
        if isinstance(news, Epoch) and news.validation:
            self._session(run.key).history.append(news)
            self._project.progress.update(loss=news.loss, validation_loss=news.validation.loss)

    def finish(self, run: Run, outcome: Trained | PgKerasError) -> float:
        entry = self.entries[run.key]
        if isinstance(outcome, PgKerasError):
            entry.status, entry.error = "failed", outcome.in_full
            return math.inf
        scores = self._session(run.key).best_epoch.validation
        assert scores
        entry.status = "stopped" if run.may_go_on else "complete"
        if run.budget or scores.loss <= self._best_loss:  # no other weights can be wanted again
            self._shelf.put(run.key, outcome)
        self._best_loss = min(self._best_loss, scores.loss)
        spi.info(f"trial {run.key}: validation loss {scores.loss:.6g}, best {self._best_loss:.6g}")
        return scores.loss

    def rows(self, search: Search) -> list[spi.Row]:
        best = search.best
        return [
            {
                "trial": key,
                "status": entry.status,
                "is_best": key == best,
                "validation_loss": None if entry.error else search.losses[key],
                "epochs_run": len(self._session(key).history),
                "seconds": sum(epoch.seconds for epoch in self._session(key).history),
                "parameters": entry.point.parameters,
                "options": entry.point.options,
                "error": entry.error,
            }
            for key, entry in self.entries.items()
            if entry.status
        ]

    def _session(self, key: int) -> Session:
        session = self.entries[key].session
        assert session
        return session

    def _draw(self, key: int) -> bool:
        if key not in self.entries and (point := self._sampler.ask(key, may_repeat=False)):
            self.entries[key] = _Entry(point)
        return key in self.entries

    def _hyperband(self, trials: int | None) -> Rounds:
        """Without a number of trials, each bracket once. A budget counts the epochs before it."""
        steps = math.ceil(
            self._project.examples.training_rows / (self._base.given.batch_size or 32)
        )
        epochs = self._base.given.epochs or max(_HYPERBAND_EPOCHS, _HYPERBAND_STEPS // steps)
        stages = strategies.hyperband_stages(max(epochs, _ETA), _ETA)
        stages = [
            replace(s, budget=min(s.budget, epochs)) for s in stages if s.bracket <= _MOST_HALVINGS
        ]
        keys = self._new_keys(trials or strategies.first_round_size(stages))
        while True:
            before = len(self.entries)
            for bracket in sorted({stage.bracket for stage in stages}, reverse=True):
                yield from strategies.hyperband([s for s in stages if s.bracket == bracket], keys)
            if len(self.entries) == before:
                return

    def _new_keys(self, most: int) -> Iterator[int]:
        for key in range(1, most + 1):
            if not self._draw(key):
                return
            yield key


def _nothing_held_out() -> PgKerasError:
    return PgKerasError("a search needs held-out rows", "Give more rows, or a validation_fraction.")
