"""One training run on a worker: the network, its settings, the encoded rows, and the result."""

from collections.abc import Sequence
from dataclasses import replace
from typing import IO

import numpy as np

from pgkeras.api.training.examples import Examples
from pgkeras.api.training.options import Options
from pgkeras.db.job_files import FOLDER
from pgkeras.db.progress import JobProgress
from pgkeras.engine.client import Job
from pgkeras.engine.dataset import DatasetFiles
from pgkeras.errors import PgKerasError
from pgkeras.model.architecture import parse_architecture
from pgkeras.model.shapes import Floats
from pgkeras.model.specs import Architecture, Epoch, Layout, Objective, Training
from pgkeras.tabular import defaults, wiring
from pgkeras.tabular.columns import Doubles, Mask
from pgkeras.tabular.features import Encoder
from pgkeras.tabular.metrics import Tally
from pgkeras.tabular.networks import design_network, fixed_weights
from pgkeras.tabular.recipe import Recipe
from pgkeras.tabular.targets import Target, Task, standardised

_ROWS_TO_CHECK = 256
_OUTPUT_VALUES_PER_CALL = 1 << 20
_MOST_BINNING_TARGETS = 16


class WarmStart:
    def __init__(self, recipe: Recipe, architecture: Architecture, weights: bytes) -> None:
        self.recipe, self.weights = recipe, weights
        self.architecture = replace(architecture, members=recipe.members)


class Session:
    def __init__(self, examples: Examples, options: Options, earlier: WarmStart | None) -> None:
        self._examples, self._options, self._earlier = examples, options, earlier
        self._encoder = encoder = Encoder(examples.features)
        self._rows = int(examples.trained.sum())
        self._bins = 0
        if earlier:
            self.architecture = earlier.architecture
        elif options.design:
            design = options.design.sized_for(
                self._rows, examples.features, encoder, examples.targets
            )
            self._bins = design.bins
            self.architecture = design_network(design, examples.features, encoder, examples.targets)
        else:
            shape = wiring.natural_shape(examples.features, encoder.width)
            self.architecture = parse_architecture(options.given.architecture or "", shape)
        self.history: list[Epoch] = []

    def train(self, job: Job, seed: int, progress: JobProgress) -> None:
        self._build(job, seed)
        given, examples = self._options.given, self._examples
        is_ensemble = bool(self.architecture.members)
        self.batching = defaults.batching(self._rows, given.batch_size)
        steps = self.batching.steps(self._rows)
        optimizer = defaults.optimizer(self._options.optimizer, is_ensemble, steps)
        self.optimizer = self._options.with_learning_rate(optimizer)
        watches = given.early_stopping is not False and bool(examples.held.any())
        stopping = defaults.stopping(given.epochs, given.patience, steps, watches)
        training = Training(self.objective, self.optimizer, self._layout)
        job.start_compiling(training, self.batching, steps * stopping.epochs)
        trained, self._held = self._send_rows(job)

        def on_epoch(epoch: Epoch) -> None:
            self.history.append(epoch)
            validation_loss = epoch.validation and epoch.validation.loss
            progress.update(epoch=epoch.number, loss=epoch.loss, validation_loss=validation_loss)

        progress.update(phase="training", epoch=0, epochs=stopping.epochs)
        job.fit(trained, self._held, stopping, on_epoch)

    def held_out_tallies(self, job: Job) -> list[Tally]:
        tallies = [Tally(target) for target in self.recipe.targets]
        truths = [truth[self._examples.held] for truth in self._examples.truths]
        size = _OUTPUT_VALUES_PER_CALL // self.recipe.spans[-1].stop + 1
        for start in range(0, len(truths[0]), size):
            assert self._held is not None
            answers = self.recipe.answers(job.outputs(self._held, start, start + size))
            for tally, truth, span in zip(tallies, truths, self.recipe.spans, strict=True):
                tally.add(truth[start : start + size], answers[:, span])
        return tallies

    def sample_inputs(self) -> list[Floats]:
        sample = self._examples.sample
        rows = min(_ROWS_TO_CHECK, self.recipe.rows_per_pass)
        return self.recipe.inputs(self._encoder(sample[:: len(sample) // rows + 1]))

    def metric_names(self) -> list[str]:
        """In the order of `Scores.metrics`."""
        prefixes = [f"{group[0].name}." * (len(self._groups) > 1) for group in self._groups]
        return [prefix + name for prefix in prefixes for name in self._options.metrics]

    def _build(self, job: Job, seed: int) -> None:
        examples, options = self._examples, self._options
        self.signature = model = job.build(self.architecture, seed, options.use_gpu)
        shapes = wiring.input_shapes(model, examples.features, self._encoder.width)
        groups = wiring.fitted_groups(model, examples.targets)
        losses = [defaults.loss(group[0], options.loss) for group in groups]
        truths = {t.name: truth for t, truth in zip(examples.targets, examples.truths, strict=True)}
        for group, loss, is_linear in zip(
            groups, losses, wiring.linear_outputs(self.architecture), strict=True
        ):
            is_number = group[0].task is Task.REGRESSION
            if is_number and is_linear and loss in defaults.SCALE_FREE_LOSSES and not self._earlier:
                group[:] = [standardised(t, truths[t.name][examples.trained]) for t in group]
        self._groups = groups
        self.objective = Objective(
            tuple(losses),
            (1.0,) * len(groups),
            tuple(options.metrics.values()),
            tuple(at for at, group in enumerate(groups) if group[0].scale),
        )
        labels = [
            (1,) if loss.startswith("Sparse") else tuple(size or 0 for size in shape)
            for loss, shape in zip(losses, model.outputs, strict=True)
        ]
        self._layout = Layout(shapes, tuple(labels), examples.weights is not None)
        targets = tuple(target for group in groups for target in group)
        recipe = wiring.recipe_for(examples.features, targets, shapes, model)
        self.recipe = replace(recipe, members=self.architecture.members)
        if self._earlier:
            job.set_weights(self._earlier.weights)
        elif self._bins:
            numbers = self._encoder(examples.sample)[:, : self._encoder.smooth_count]
            job.set_layer_weights(fixed_weights(self._bins, numbers, self._binning_targets()))
        if self._earlier or not options.design:
            self._require_probabilities(job)

    def _binning_targets(self) -> Doubles:
        columns = []
        for target, truth in zip(self._examples.targets, self._examples.truths, strict=True):
            values = truth[self._examples.sampled]
            if target.is_softmax:
                commonest = np.argsort(-np.bincount(values[:, 0].astype(np.intp)))
                values = 1.0 * (values == commonest[:_MOST_BINNING_TARGETS])
            columns.append(values / (values.std() or 1))
        return np.hstack(columns)[:, :_MOST_BINNING_TARGETS]

    def _require_probabilities(self, job: Job) -> None:
        ((_, outputs),) = job.predict([(None, self.sample_inputs())])
        for (first, *_), output in zip(self._groups, outputs, strict=True):
            if first.task is not Task.REGRESSION and not wiring.are_probabilities(output, first):
                raise PgKerasError(
                    f'the model does not give probabilities for target "{first.name}"',
                    f"End it with a {'softmax' if first.is_softmax else 'sigmoid'} activation.",
                )

    def _send_rows(self, job: Job) -> tuple[int, int | None]:
        examples = self._examples
        units = {
            at: np.array(
                [sum((t.centre for t in group), ()), sum((t.scale for t in group), ())], "f"
            )
            for at, group in enumerate(self._groups)
            if group[0].scale
        }
        with (
            DatasetFiles(FOLDER, self._layout) as trained,
            DatasetFiles(FOLDER, self._layout) as held,
        ):
            for rows, raw in examples.blocks():
                for start in range(0, len(raw), size := self.recipe.rows_per_pass):
                    part = slice(rows.start + start, min(rows.start + start + size, rows.stop))
                    columns = self.recipe.inputs(self._encoder(raw[start : start + size]))
                    columns += self._answers(part)
                    _write(trained.files, columns, examples.trained[part])
                    _write(held.files, columns, examples.held[part])
            first = job.attach(trained, self.objective, units)
            return first, job.attach(held, self.objective, units) if examples.held.any() else None

    def _answers(self, rows: slice) -> list[Floats]:
        truths, columns = iter(self._examples.truths), []
        for group, loss in zip(self._groups, self.objective.losses, strict=True):
            columns.append(np.hstack([_labels(t, next(truths)[rows], loss) for t in group]))
        if self._examples.weights is not None:
            columns.append(self._examples.weights[rows])
        return [column.astype(np.float32) for column in columns]


def _labels(target: Target, truth: Doubles, loss: str) -> Doubles:
    if target.scale:
        return (truth - target.centre) / target.scale
    if target.is_softmax and not loss.startswith("Sparse"):
        return np.where(truth == np.arange(target.units), 1.0, 0.0)
    return truth


def _write(files: Sequence[IO[bytes]], columns: Sequence[Floats], chosen: Mask) -> None:
    for file, column in zip(files, columns, strict=True):
        file.write(column.compress(chosen, axis=0).data)
