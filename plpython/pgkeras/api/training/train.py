"""keras.train: from a table to a stored version."""

import time
from dataclasses import asdict, replace

from pgkeras.api.packed import open_examples
from pgkeras.api.publishing import finite, publish, servable
from pgkeras.api.training.examples import Examples
from pgkeras.api.training.options import Arguments, Options
from pgkeras.api.training.rival import Rival
from pgkeras.api.training.selection import Selection
from pgkeras.api.training.session import Session, WarmStart
from pgkeras.db import engine, spi, versions
from pgkeras.db.anchors import claim_model, lock_model
from pgkeras.db.boundary import sql_function
from pgkeras.db.models import ModelName, find_version, open_version
from pgkeras.db.parts import read_recipe
from pgkeras.db.progress import JobProgress
from pgkeras.db.versions import NewVersion
from pgkeras.errors import excerpt
from pgkeras.model.specs import Epoch
from pgkeras.tabular.columns import INTEGER_TYPES
from pgkeras.tabular.metrics import combined_metrics
from pgkeras.tabular.targets import Task

__all__ = ["Arguments", "train"]

_FEW_VALUES = 20


@sql_function(needs="train")
def train(arguments: Arguments) -> spi.Row:
    began = time.monotonic()
    options = Options(arguments)
    name = claim_model(arguments.model)
    source = open_examples(arguments.source)
    validation = None
    if arguments.validation_source is not None:
        validation = open_examples(arguments.validation_source, "validation_source")
    with JobProgress(name.table.typed) as progress:
        if options.promote == "if_better":  # the version to beat must not change meanwhile
            progress.update(phase="waiting")
            lock_model(name)
        earlier = _warm_start(name) if arguments.warm_start else None
        earlier_recipe = earlier.recipe if earlier else None
        selection = Selection(source, options, earlier_recipe)
        current = find_version(name) if options.promote == "if_better" else None
        rival = Rival(current, selection, source) if current else None
        seed = spi.random_seed() if arguments.seed is None else arguments.seed % 2**32
        # Another split would hold out rows that the earlier version has learned.
        predecessor = earlier or rival
        salt = predecessor.recipe.split_salt if predecessor else arguments.seed or 0
        engine.warm_up()

        progress.update(phase="reading")
        with Examples(selection, options, rival.reading if rival else None) as examples:
            examples.read(source, validation, progress)
            examples.prepare(earlier_recipe, salt)
            _report(examples, selection, options)
            to_beat = rival.losses(examples) if rival else None
            session = Session(examples, options, earlier)
            progress.update(phase="compiling")
            with engine.start_job(session.architecture) as job:
                session.train(job, seed, progress)
                progress.update(phase="storing")
                tallies = session.held_out_tallies(job)
                recipe = replace(
                    session.recipe, left_out=tuple(selection.left_out), split_salt=salt
                )
                recipe, model = servable(
                    job, recipe, session.architecture, session.signature, session.sample_inputs()
                )

        history = [_epoch_row(epoch, session) for epoch in session.history]
        best = max(epoch.number for epoch in session.history if epoch.is_best)
        facts = {
            "source": arguments.source,
            "parameters": session.signature.weight_count,
            "training_rows": int(examples.trained.sum()),
            "validation_rows": int(examples.held.sum()),
            "skipped_rows": examples.skipped_rows,
            "epochs_run": len(history),
            "best_epoch": best,
            "metrics": history[best - 1]["metrics"] | finite(combined_metrics(tallies)),
            "options": _settings(session, options, seed),
            "seconds": time.monotonic() - began,
        }
        promoted = options.promote != "never" and (
            to_beat is None or Rival.is_beaten(to_beat, tallies)
        )
        return publish(name, NewVersion(recipe, model, facts, history), promoted)


def _warm_start(name: ModelName) -> WarmStart:
    version = open_version(name)
    return WarmStart(read_recipe(version), *versions.read_network(version, "be trained"))


def _report(examples: Examples, selection: Selection, options: Options) -> None:
    if unasked := [e for e in selection.left_out if not e.reason.startswith("it is excluded")]:
        names = excerpt(", ".join(f"{entry.name} ({entry.reason})" for entry in unasked), 1000)
        spi.notice(f"left out: {names}")
    if examples.skipped_rows:
        spi.notice(f"skipped {examples.skipped_rows} rows that have no target")
    for target, truth in zip(examples.targets, examples.truths, strict=True):
        is_count = target.task is Task.REGRESSION and target.column.type in INTEGER_TYPES
        if is_count and not options.task and len(set(truth[examples.sampled, 0])) <= _FEW_VALUES:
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


def _settings(session: Session, options: Options, seed: int) -> spi.Row:
    """What was given, and what was chosen."""
    hidden = ("model", "source", "validation_source", "architecture")
    given = {k: v for k, v in asdict(options.given).items() if v is not None and k not in hidden}
    return given | {
        "encoders": options.encoders,
        "architecture": asdict(options.design)
        if options.design and not given.get("warm_start")
        else None,
        "batch_size": session.batching.batch_size,
        "optimizer": {"name": session.optimizer.name, **dict(session.optimizer.arguments)},
        "loss": ", ".join(session.objective.losses),
        "seed": seed,
    }
