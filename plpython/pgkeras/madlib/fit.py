"""madlib_keras_fit: trains one model on a packed table."""

import time
from dataclasses import dataclass, replace

from pgkeras.db import engine, spi
from pgkeras.db.boundary import sql_function
from pgkeras.db.output import Field
from pgkeras.madlib import fit_output
from pgkeras.madlib.architectures import read_architecture
from pgkeras.madlib.configuration import Configuration, TrainingData, parse_params, schedule
from pgkeras.madlib.fit_output import ModelTables, Outcome
from pgkeras.madlib.objects import open_functions
from pgkeras.model.trials import Iteration, News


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
        self._iterations, self._frequency = schedule(
            given.num_iterations, given.metrics_compute_frequency
        )
        self._functions = open_functions(given.object_table)
        params = parse_params(given.compile_params, given.fit_params, self._functions)
        self._data = TrainingData(given.source_table, given.validation_table)
        model = read_architecture(given.model_arch_table, given.model_id)
        self._output = ModelTables(given.model, bool(given.warm_start))
        self._optimizer_state = None
        if self._output.existing:
            weights, state = self._output.stored_state()
            self._optimizer_state = state or b""
            model = replace(model, weights=weights, table=self._output.existing[0])
            self._data.warn_if_unlike(self._output.existing[1])
        self._setup = Configuration(model, *params, self._data, bool(given.use_gpus))

    def train(self) -> Outcome:
        setup, seed = self._setup, spi.random_seed()
        outcome, start = Outcome(started=fit_output.clock()), time.monotonic()

        def hear(news: News) -> None:
            if isinstance(news, Iteration):
                outcome.record(news, time.monotonic() - start)
            spi.info(setup.describe(news, self._iterations))

        with (
            self._data.source.machines(self._given.use_gpus) as machines,
            engine.lease() as lease,
            machines.start_job(setup.needs) as job,
        ):
            signature = setup.check(job, seed)
            trial = setup.trial(self._iterations, self._frequency, seed)
            job.start_preparing(replace(trial, optimizer_state=self._optimizer_state))
            job.start_training(None, self._data.load(lease), hear)
            trained = job.trained()
        outcome.weights, outcome.optimizer_state = trained.weights, trained.optimizer_state
        outcome.output_widths, outcome.ended = signature.output_widths, fit_output.clock()
        return outcome

    def store(self, outcome: Outcome) -> None:
        given, encoding = self._given, self._data.encoding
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
            Field("object_table", "text", self._functions.object_table),
            Field("metrics_compute_frequency", "int4", self._frequency),
            Field("name", "text", given.name),
            Field("description", "text", given.description),
            *fit_output.run_fields(outcome),
            Field("dependent_vartype", "text[]", encoding.label_types),
            Field("normalizing_const", "float4", encoding.normalizing_const),
            Field("metrics_type", "text[]", self._setup.figures.metrics_type),
            Field("loss_type", "text", self._setup.params.loss_type),
            *fit_output.history_fields(outcome, self._setup.figures),
            Field("metrics_iters", "int4[]", outcome.iterations),
            *(label.field for label in encoding.labels),
        ]
        if self._setup.figures.needs_column:
            summary += fit_output.further_metric_fields(outcome, self._setup.figures)
        self._output.write(self._setup.model.json, outcome, summary)
