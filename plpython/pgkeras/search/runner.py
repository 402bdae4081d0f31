"""Runs each round's trials side by side, on as many workers as its machines have."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import wait
from typing import Protocol, cast

from pgkeras.db import spi
from pgkeras.db.engine import Needs
from pgkeras.db.machines import Machines
from pgkeras.db.progress import JobProgress
from pgkeras.engine.client import Job
from pgkeras.engine.protocol import POLL_SECONDS
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.model.store import Dataset
from pgkeras.model.trials import Epoch, Iteration, News, Trained, Trial
from pgkeras.search.strategies import Rounds, Run


class Trainer(Protocol):
    """A door's side of a search."""

    def needs(self, run: Run) -> Needs:
        """Is called for a whole round while no worker is held, and may use one."""

    def start(self, run: Run, seconds_left: float | None) -> tuple[Trial, Sequence[Dataset]]: ...

    def hear(self, run: Run, news: News) -> None: ...

    def finish(self, run: Run, outcome: Trained | PgKerasError) -> float:
        """Returns the loss by which a trial that has not failed is ranked."""


class Search:
    def __init__(
        self,
        trainer: Trainer,
        machines: Machines,
        progress: JobProgress,
        seconds: float | None = None,
    ) -> None:
        self._trainer, self._machines, self._progress = trainer, machines, progress
        self._began = time.monotonic()
        self._deadline = self._began + (math.inf if seconds is None else seconds)
        self._failures: dict[int, PgKerasError] = {}
        self._jobs: dict[Job, tuple[Needs, Run | None]] = {}
        self.losses: dict[int, float] = {}  # infinite after a failure

    @property
    def best(self) -> int:
        return min(sorted(self.losses), key=lambda key: (key in self._failures, self.losses[key]))

    def run(self, rounds: Rounds) -> None:
        """Fails only if every trial does."""
        self._progress.update(phase="searching", trials_done=0)
        try:
            with suppress(StopIteration):
                runs = next(rounds)
                while self._run_round(runs):
                    runs = rounds.send({run.key: self.losses[run.key] for run in runs})
        finally:
            for job in self._jobs:
                job.close(patience=0)
        if self.best in self._failures:
            raise self._failures[self.best]

    @property
    def _has_time(self) -> bool:
        """The budget never leaves a search without a result."""
        return time.monotonic() < self._deadline or len(self.losses) == len(self._failures)

    def _run_round(self, runs: Sequence[Run]) -> bool:
        queue = deque((self._trainer.needs(r), r) for r in runs if r.key not in self._failures)
        is_one_of_many = len(queue) > 1 or bool(self.losses)
        while queue or self._jobs:
            if not self._has_time:
                queue.clear()
            # A job for each trial sends us to the back of the engine's queue, and others get turns.
            asked = [job for job, (_, run) in self._jobs.items() if run is None]
            for job in asked[len(queue) :]:
                self._end(job)
            if len(asked) < len(queue) and len(self._jobs) < self._machines.jobs:
                needs = queue[len(asked)][0]
                job = self._machines.start_job(
                    needs, is_one_of_many, time.monotonic() - self._began
                )
                self._jobs[job] = needs, None
                continue
            spi.check_cancel()
            jobs = {job.fileno(): job for job in self._jobs}
            for ready in wait(jobs, POLL_SECONDS if jobs else 0):
                self._advance(jobs[cast(int, ready)], queue)
        return self._has_time

    def _advance(self, job: Job, queue: deque[tuple[Needs, Run]]) -> None:
        needs, run = self._jobs[job]
        step: Callable[[], Trained | None] = job.hear_once
        if run is None:  # it has a worker now, which takes the first run that it suits
            run = next((run for others, run in queue if others == needs), None)
            if run is None:
                self._end(job)
                return
            queue.remove((needs, run))
            self._jobs[job] = needs, run
            left = self._deadline - time.monotonic()
            trial, datasets = self._trainer.start(run, left if math.isfinite(left) else None)
            step = partial(job.start_training, trial, datasets, partial(self._hear, run))
        try:
            outcome: Trained | PgKerasError | None = step()
        except PgKerasError as error:
            if error.sqlstate in (SqlState.CANCELLED, SqlState.NO_CONNECTION):
                raise
            outcome = self._failures[run.key] = error
            spi.warning(f"trial {run.key} failed: {error}", error.detail or error.hint)
        if outcome:
            self._end(job)
            loss = self._trainer.finish(run, outcome)
            self.losses[run.key] = (
                math.inf if run.key in self._failures or math.isnan(loss) else loss
            )
            best = self.losses[self.best]
            self._progress.update(
                trials_done=len(self.losses), best_loss=best if math.isfinite(best) else None
            )

    def _hear(self, run: Run, news: News) -> None:
        if isinstance(news, Epoch | Iteration):
            self._progress.update(trial=run.key, epoch=news.number)
        self._trainer.hear(run, news)

    def _end(self, job: Job) -> None:
        del self._jobs[job]
        job.close(patience=0)
