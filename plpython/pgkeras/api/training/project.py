"""What training and tuning share: all from the caller's options to the rows, and then the
result."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace

from pgkeras.api.packed import open_examples
from pgkeras.api.publishing import finite, publish, servable
from pgkeras.api.training.encoded import EncodedRows
from pgkeras.api.training.examples import Examples
from pgkeras.api.training.options import Options
from pgkeras.api.training.rival import Rival
from pgkeras.api.training.selection import Selection
from pgkeras.api.training.session import Session, WarmStart
from pgkeras.db import engine, spi, versions
from pgkeras.db.anchors import claim_model, lock_model
from pgkeras.db.models import find_version, open_version
from pgkeras.db.parts import read_recipe
from pgkeras.db.progress import JobProgress
from pgkeras.db.versions import NewVersion
from pgkeras.engine.client import Job
from pgkeras.errors import excerpt
from pgkeras.model.objectives import CUSTOM
from pgkeras.model.specs import Servable
from pgkeras.model.trials import Epoch
from pgkeras.tabular.columns import INTEGER_TYPES
from pgkeras.tabular.metrics import combined_metrics
from pgkeras.tabular.targets import Task

_FEW_VALUES = 20


class Project(ExitStack):
    def __init__(self, options: Options) -> None:
        super().__init__()
        self.began, self._options, given = time.monotonic(), options, options.given
        self._name = claim_model(given.model)
        self._source = open_examples(given.source)
        self._validation = None
        if given.validation_source is not None:
            self._validation = open_examples(given.validation_source, "validation_source")
        self.seed = spi.random_seed() if given.seed is None else given.seed % 2**32

    def read(self) -> None:
        options, name = self._options, self._name
        self.progress = self.enter_context(JobProgress(name.table.typed))
        if options.promote == "if_better":  # the version to beat must not change meanwhile
            self.progress.update(phase="waiting")
            lock_model(name)
        self._earlier = None
        if options.given.warm_start:
            version = open_version(name)
            self._earlier = WarmStart(
                read_recipe(version), *versions.read_network(version, "be trained")
            )
        recipe = self._earlier.recipe if self._earlier else None
        self._selection = selection = Selection(self._source, options, recipe)
        current = find_version(name) if options.promote == "if_better" else None
        rival = Rival(current, selection, self._source) if current else None
        # Another split would hold out rows that the earlier version has learned.
        predecessor = self._earlier or rival
        self._salt = predecessor.recipe.split_salt if predecessor else options.given.seed or 0
        self.progress.update(phase="reading")
        lease = self.enter_context(engine.lease())
        self.examples = Examples(lease, selection, options)
        self.examples.read(
            self._source,
            self._validation,
            rival.reading if rival else None,
            lambda rows: self.progress.update(rows_read=rows),
        )
        self.examples.prepare(recipe, self._salt)
        self._report()
        self._to_beat = rival.losses(self.examples) if rival else None
        self.encoded = EncodedRows(lease, self.examples)
        self.progress.update(phase="compiling")

    def session(self, options: Options) -> Session:
        return Session(self.examples, options, self._earlier)

    def measure(self, job: Job, session: Session, weights: bytes) -> tuple[NewVersion, bool]:
        """The job's network has these weights. Also says whether the version is to be promoted."""
        self.progress.update(phase="storing")
        examples = self.examples
        tallies = session.held_out_tallies(
            job, job.attach(self.encoded.datasets(session.labelling)[-1])
        )
        recipe = replace(
            session.recipe, left_out=tuple(self._selection.left_out), split_salt=self._salt
        )
        network = Servable(None, session.architecture, weights)
        recipe, model = servable(job, recipe, network, session.signature, session.sample_inputs())
        history = [_epoch_row(epoch, session) for epoch in session.history]
        best = session.best_epoch.number
        facts = {
            "source": self._options.given.source,
            "parameters": session.signature.weight_count,
            "training_rows": examples.training_rows,
            "validation_rows": examples.held_rows,
            "skipped_rows": examples.skipped_rows,
            "epochs_run": len(history),
            "best_epoch": best,
            "metrics": history[best - 1]["metrics"] | finite(combined_metrics(tallies)),
            "options": _settings(session),
            "seconds": time.monotonic() - self.began,
        }
        is_better = self._to_beat is None or Rival.is_beaten(self._to_beat, tallies)
        return NewVersion(
            recipe, model, facts, history
        ), is_better and self._options.promote != "never"

    def measure_anew(
        self, session: Session, weights: bytes, is_one_of_many: bool = False
    ) -> tuple[NewVersion, bool]:
        """On a worker of its own, after others have trained the weights."""
        needs = engine.Needs(session.architecture, needs_tensorflow=True, trains=True)
        with engine.start_job(needs, is_one_of_many) as job:
            job.build(session.architecture, self.seed, use_gpu=False)
            job.set_weights(weights)
            return self.measure(job, session, weights)

    def publish(
        self, new: NewVersion, promoted: bool, trials: Sequence[Mapping[str, object]] = ()
    ) -> spi.Row:
        return publish(self._name, replace(new, trials=trials), promoted)

    def _report(self) -> None:
        examples = self.examples
        if unasked := [e for e in self._selection.left_out if e.reason != "it is excluded"]:
            names = excerpt(", ".join(f"{entry.name} ({entry.reason})" for entry in unasked), 1000)
            spi.notice(f"left out: {names}")
        if examples.skipped_rows:
            spi.notice(f"skipped {examples.skipped_rows} rows that have no target")
        for target, truth in zip(examples.targets, examples.sample_truths, strict=True):
            is_count = target.task is Task.REGRESSION and target.column.type in INTEGER_TYPES
            if is_count and not self._options.task and len(set(truth[:, 0])) <= _FEW_VALUES:
                spi.notice(
                    f'target "{target.name}" is taken as a quantity',
                    "If its numbers stand for classes, give task => 'classification'.",
                )
        examples.warn_of_leaks()


def _epoch_row(epoch: Epoch, session: Session) -> spi.Row:
    scores = epoch.validation
    metrics = zip(session.metric_names(), scores.metrics if scores else (), strict=False)
    return {
        "epoch": epoch.number,
        "loss": epoch.loss,
        "validation_loss": scores and scores.loss,
        "metrics": finite(dict(metrics)),
        "seconds": epoch.seconds,
    }


def _settings(session: Session) -> spi.Row:
    """What was given, and what was chosen."""
    options, training = session.options, session.trial.training
    hidden = ("model", "source", "validation_source", "architecture")
    given = {k: v for k, v in asdict(options.given).items() if v is not None and k not in hidden}
    design = None if options.given.warm_start else options.design
    return given | {
        "encoders": options.encoders,
        "architecture": asdict(design) if design else None,
        "batch_size": session.trial.batching.batch_size,
        "optimizer": {"name": training.optimizer.name, **dict(training.optimizer.arguments)},
        "loss": ", ".join(name.removeprefix(CUSTOM) for name in training.objective.losses),
        "seed": session.trial.seed,
    }
