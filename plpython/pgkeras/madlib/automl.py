"""madlib_keras_automl and hyperband_schedule."""

from dataclasses import astuple, dataclass
from typing import Any

from pgkeras.db import output, spi
from pgkeras.db.boundary import sql_function
from pgkeras.db.names import output_name
from pgkeras.db.output import Field
from pgkeras.errors import PgKerasError, excerpt
from pgkeras.madlib import selection
from pgkeras.madlib.configuration import TrainingData, schedule
from pgkeras.madlib.fit_output import ModelTables
from pgkeras.madlib.grids import Grids
from pgkeras.madlib.many import Entry, ManyFits, choice_fields
from pgkeras.madlib.objects import open_functions
from pgkeras.madlib.params import parse_settings
from pgkeras.search import strategies
from pgkeras.search.space import MAX_CONFIGURATIONS, Sampler, each_value, too_many

_DEFAULTS: dict[str, dict[str, Any]] = {
    "hyperband": {"R": 6, "eta": 3, "skip_last": 0},
    "hyperopt": {"num_configs": 20, "num_iterations": 5, "algorithm": "tpe"},
}


@dataclass(frozen=True)
class Arguments:
    """In the order of the SQL function."""

    source_table: str | None
    model_output_table: str | None
    model_arch_table: str | None
    model_selection_table: str | None
    model_id_list: list[Any] | None
    compile_params_grid: str | None
    fit_params_grid: str | None
    automl_method: str | None
    automl_params: str | None
    random_state: int | None
    object_table: str | None
    use_gpus: bool | None
    validation_table: str | None
    metrics_compute_frequency: int | None
    name: str | None
    description: str | None
    use_caching: bool | None  # rows are always read once


@sql_function(needs="predict")
def hyperband_schedule(
    schedule_table: str | None, r: int | None, eta: int | None, skip_last: int | None
) -> None:
    stages = strategies.hyperband_stages(r or 0, 3 if eta is None else eta, skip_last or 0)
    name = output.claim(output_name(schedule_table, "schedule_table"))
    columns = zip(("s", "i", "n_i", "r_i"), zip(*map(astuple, stages), strict=True), strict=True)
    fields = [Field(column, "int4", list(values)) for column, values in columns]
    output.create(name, fields)
    spi.query(f"ALTER TABLE {name.sql} ADD UNIQUE (s, i)")
    output.insert_columns(name, fields)


@sql_function(needs="train")
def madlib_keras_automl(given: Arguments) -> None:
    automl = _AutoML(given)
    with automl.fits:
        rounds = automl.plan()
        with spi.rehearsal():
            automl.write(best=1, limit=1)
        iterations = automl.settings.get("num_iterations", 0)
        frequency, shown = given.metrics_compute_frequency, given.model_output_table or ""
        automl.write(automl.fits.search(rounds, iterations, frequency, shown))


class _AutoML:
    def __init__(self, given: Arguments) -> None:
        self._given = given
        self._method = (given.automl_method or "hyperband").strip().lower()
        self.settings = _settings(self._method, given.automl_params)
        ids = selection.model_ids(given.model_arch_table, given.model_id_list)
        grids = Grids(ids, given.compile_params_grid, given.fit_params_grid)
        if self._method == "hyperopt":
            grids.require_fit_for_hyperopt()
            schedule(self.settings["num_iterations"], given.metrics_compute_frequency)
        self._functions = open_functions(given.object_table)
        data = TrainingData(given.source_table, given.validation_table)
        tables = ModelTables(given.model_output_table, warm_start=False, has_several=True)
        self._best_table, self._best_summary = selection.claim_selection(
            given.model_selection_table
        )
        self.fits = ManyFits(
            data, given.model_arch_table, self._functions, bool(given.use_gpus), tables
        )
        seed = spi.random_seed() if given.random_state is None else given.random_state
        self._learns = self.settings.get("algorithm") == "tpe"
        self._sampler = Sampler(grids.define, seed, self._learns)
        # TPE draws as it goes, so every choice is checked once now.
        for choice in each_value(grids.define):
            selection.check_choice(choice, self._functions)
            self.fits.add(0, choice)
        del self.fits.entries[0]

    def plan(self) -> strategies.Rounds:
        """Draws all configurations, or for TPE the first."""
        is_hyperband, settings = self._method == "hyperband", self.settings
        stages = strategies.hyperband_stages(*settings.values()) if is_hyperband else []
        count = settings.get("num_configs") or strategies.first_round_size(stages)
        if count > MAX_CONFIGURATIONS:
            raise too_many()
        keys = range(1, count + 1)
        for key in keys[: 1 if self._learns else None]:
            self._draw(key)
        if self._learns:
            return strategies.in_waves(
                self._draw, self._sampler.tell, count, self.fits.machines.jobs
            )
        return strategies.hyperband(stages, keys) if stages else strategies.all_at_once(keys)

    def write(self, best: int, limit: int | None = None) -> None:
        given, fits = self._given, self.fits
        default = ", ".join(f"{key}={value}" for key, value in _DEFAULTS[self._method].items())
        summary = [
            Field("source_table", "text", given.source_table),
            Field("validation_table", "text", given.validation_table or None),
            Field("model", "text", given.model_output_table),
            Field("model_info", "text", fits.tables.info_name.typed),
            *fits.data_fields(),
            Field("model_arch_table", "text", given.model_arch_table),
            Field("model_selection_table", "text", given.model_selection_table),
            Field("automl_method", "text", given.automl_method or self._method),
            Field("automl_params", "text", given.automl_params or default),
            Field("random_state", "text", given.random_state),
            Field("object_table", "text", self._functions.object_table),
            Field("use_gpus", "bool", bool(given.use_gpus)),
            Field("metrics_compute_frequency", "int4", fits.frequency),
            Field("name", "text", given.name),
            Field("description", "text", given.description),
            *fits.closing_fields(),
        ]
        fits.write(summary, self._more_info, limit)
        row = [Field("mst_key", "int4", best), *choice_fields(fits.entries[best].choice)]
        output.create_with_row(self._best_table, row)
        selection.write_summary(self._best_summary, given.model_arch_table, self._functions)

    def _draw(self, key: int) -> bool:
        if key not in self.fits.entries:
            choice = self._sampler.ask(key)
            assert choice
            self.fits.add(key, choice)
        return True

    def _more_info(self, entry: Entry) -> list[Field]:
        fields = [Field("metrics_iters", "int4[]", entry.outcome.iterations or None)]
        if self._method == "hyperband":
            fields.append(Field("s", "int4", entry.stage and entry.stage.bracket))
            fields.append(Field("i", "int4", entry.stage and entry.stage.round))
        return fields


def _settings(method: str, text: str | None) -> dict[str, Any]:
    if method not in _DEFAULTS:
        raise PgKerasError(
            f'unknown automl_method "{excerpt(method)}"', "Use 'hyperband' or 'hyperopt'."
        )
    settings = _DEFAULTS[method] | parse_settings(
        text or "", "automl_params", tuple(_DEFAULTS[method])
    )
    for key, value in settings.items():
        if key == "algorithm":
            settings[key] = str(value).lower()
            wanted = None if settings[key] in ("rand", "tpe") else "rand or tpe"
        elif type(value) is not int or abs(value) >= 2**31:
            wanted = "an integer"
        else:
            wanted = "a positive integer" if method == "hyperopt" and value < 1 else None
        if wanted:
            raise PgKerasError(
                f'invalid value {excerpt(value)} for "{key}" in automl_params', f"Give {wanted}."
            )
    return settings
