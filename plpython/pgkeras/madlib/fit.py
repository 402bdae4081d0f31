"""madlib_keras_fit: trains one model on a packed table."""

import time
from dataclasses import dataclass, replace

from pgkeras.db import engine, spi
from pgkeras.db.boundary import require_superuser, sql_function
from pgkeras.db.output import Field
from pgkeras.engine.client import Job
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.madlib import fit_output
from pgkeras.madlib.architectures import read_architecture
from pgkeras.madlib.encoding import read_encoding
from pgkeras.madlib.figures import Figures
from pgkeras.madlib.fit_output import ModelTables, Outcome
from pgkeras.madlib.packed import PackedTable
from pgkeras.madlib.params import FitParams, parse_compile_params, parse_fit_params
from pgkeras.madlib.stored import FROM_FIT
from pgkeras.model.specs import Signature, Training


@dataclass(frozen=True)
class Arguments:
    """In the order of the SQL function."""

    source_table: str | None
    model: str | None
    model_arch_table: str | None
    model_id: int | None
    compile_params: str | None
    fit_params: str | None
    num_iterations: int | None
    use_gpus: bool | None
    validation_table: str | None
    metrics_compute_frequency: int | None
    warm_start: bool | None
    name: str | None
    description: str | None
    object_table: str | None


@sql_function(needs="train")
def madlib_keras_fit(arguments: Arguments) -> None:
    fit = _Fit(arguments)
    with spi.rehearsal():
        fit.store(Outcome())
    fit.store(fit.train())


class _Fit:
    def __init__(self, given: Arguments) -> None:
        """Checks all that can be checked without Keras."""
        self._given = given
        self._iterations, self._frequency = _schedule(given)
        self._fit_params = parse_fit_params(given.fit_params)
        _refuse_custom_code(given, self._fit_params)
        self._params = parse_compile_params(given.compile_params)
        self._source = PackedTable(given.source_table, "source_table")
        self._tables = [self._source]
        if given.validation_table:
            self._tables.append(PackedTable(given.validation_table, "validation_table"))
        self._model = read_architecture(given.model_arch_table, given.model_id)
        self._objective = self._params.objective(self._model.architecture.output_names)
        self._figures = Figures(self._params, self._source.encoding)
        self._output = ModelTables(given.model, bool(given.warm_start))
        self._optimizer_state = None
        others = [table.encoding for table in self._tables[1:]]
        if self._output.existing:
            model, summary = self._output.existing
            weights, self._optimizer_state = self._output.stored_state()
            self._model = replace(self._model, weights=weights, table=model)
            others.append(read_encoding(summary, FROM_FIT, needs_features=False))
        for other in others:
            self._source.encoding.warn_if_unlike(other)

    def train(self) -> Outcome:
        with engine.start_job(self._model.architecture) as job:
            return self._train(job)

    def _train(self, job: Job) -> Outcome:
        outcome, start = Outcome(started=_clock()), time.monotonic()
        signature, datasets = self._prepare(job)
        for iteration in range(1, self._iterations + 1):
            began = time.monotonic()
            job.train(datasets[0], self._fit_params.epochs)
            report = (
                f"iteration {iteration} of {self._iterations}: {time.monotonic() - began:.3f} s"
            )
            if iteration % self._frequency == 0 or iteration == self._iterations:
                sides = {"training": outcome.training, "validation": outcome.validation}
                for (side, history), dataset in zip(sides.items(), datasets, strict=False):
                    history.append(job.evaluate(dataset))
                    report += f"; {side} {self._figures.text(history[-1])}"
                outcome.iterations.append(iteration)
                outcome.elapsed.append(time.monotonic() - start)
            spi.info(report)
        outcome.weights, outcome.optimizer_state = job.weights(), job.optimizer_state()
        outcome.output_widths = signature.output_widths
        outcome.ended = _clock()
        return outcome

    def _prepare(self, job: Job) -> tuple[Signature, list[int]]:
        signature = self._model.load(job, self._given.use_gpus, spi.random_seed())
        for table in self._tables:
            table.require_fit(signature, self._objective)
        fit = self._fit_params
        _check_class_weights(fit, signature)
        training = Training(
            self._objective, self._params.optimizer, self._source.layout, fit.class_weights
        )
        steps = fit.batching.steps(self._source.rows) * fit.epochs * self._iterations
        job.start_compiling(training, fit.batching, steps)
        datasets = [table.send(job, self._objective) for table in self._tables]
        if self._output.existing and not job.resume_optimizer(self._optimizer_state or b""):
            spi.info("the optimizer starts anew: none of its state is stored for these weights")
        return signature, datasets

    def store(self, outcome: Outcome) -> None:
        given, encoding = self._given, self._source.encoding
        summary = [
            Field("source_table", "text", given.source_table),
            Field("model", "text", given.model),
            Field("dependent_varname", "text[]", [label.item for label in encoding.labels]),
            Field("independent_varname", "text[]", encoding.features),
            Field("model_arch_table", "text", given.model_arch_table),
            Field("model_id", "int4", given.model_id),
            Field("compile_params", "text", given.compile_params),
            Field("fit_params", "text", given.fit_params or ""),
            Field("num_iterations", "int4", self._iterations),
            Field("validation_table", "text", given.validation_table or None),
            Field("object_table", "text", None),
            Field("metrics_compute_frequency", "int4", self._frequency),
            Field("name", "text", given.name),
            Field("description", "text", given.description),
            *fit_output.run_fields(outcome),
            Field("dependent_vartype", "text[]", encoding.label_types),
            Field("normalizing_const", "float4", encoding.normalizing_const),
            Field("metrics_type", "text[]", self._figures.metrics_type),
            Field("loss_type", "text", self._params.loss_type),
            *fit_output.history_fields(outcome, self._figures),
            *(label.field for label in encoding.labels),
            *fit_output.further_metric_fields(outcome, self._figures),
        ]
        self._output.write(self._model.json, outcome, summary)


def _schedule(given: Arguments) -> tuple[int, int]:
    iterations, frequency = given.num_iterations, given.metrics_compute_frequency
    if iterations is None or iterations < 1:
        raise PgKerasError(
            "num_iterations must be at least 1", "Give the number of passes over the table."
        )
    if frequency is not None and not 1 <= frequency <= iterations:
        raise PgKerasError(
            f"metrics_compute_frequency must be from 1 to {iterations}, not {frequency}",
            "Leave it NULL to compute metrics after the last iteration alone.",
        )
    return iterations, frequency or iterations


def _refuse_custom_code(given: Arguments, fit: FitParams) -> None:
    if fit.wants_tensorboard:
        require_superuser("pass callbacks")
        raise PgKerasError(
            "TensorBoard callbacks are not supported",
            "Read the losses and metrics from the summary table.",
            SqlState.NOT_SUPPORTED,
        )
    if given.object_table:
        raise PgKerasError(
            "custom functions from an object_table are not supported",
            "Use a built-in loss and metric.",
            SqlState.NOT_SUPPORTED,
        )


def _check_class_weights(fit: FitParams, model: Signature) -> None:
    if not fit.class_weights:
        return
    if len(model.outputs) > 1:
        raise PgKerasError("class_weight needs a model with one output", "Use loss_weights.")
    classes = max(2, model.output_widths[0])
    if (last := fit.class_weights[-1][0]) >= classes:
        raise PgKerasError(
            f"class_weight names class {last}, but the model has {classes} classes",
            "Its keys are positions in the class values, from 0.",
        )


def _clock() -> str:
    return str(spi.scalar("SELECT pg_catalog.clock_timestamp()::pg_catalog.timestamp"))
