"""madlib_keras_fit_multiple_model: trains every row of a selection table."""

from dataclasses import dataclass

from pgkeras.db import spi
from pgkeras.db.boundary import sql_function
from pgkeras.db.output import Field
from pgkeras.madlib.configuration import TrainingData, schedule
from pgkeras.madlib.fit_output import ModelTables
from pgkeras.madlib.many import ManyFits
from pgkeras.madlib.selection import read_selection
from pgkeras.madlib.stored import StoredModel, row_of
from pgkeras.search.strategies import all_at_once


@dataclass(frozen=True)
class Arguments:
    """In the order of the SQL function."""

    source_table: str | None
    model_output_table: str | None
    model_selection_table: str | None
    num_iterations: int | None
    use_gpus: bool | None
    validation_table: str | None
    metrics_compute_frequency: int | None
    warm_start: bool | None
    name: str | None
    description: str | None
    use_caching: bool | None  # rows are always read once


@sql_function(needs="train")
def madlib_keras_fit_multiple_model(given: Arguments) -> None:
    iterations, frequency = schedule(given.num_iterations, given.metrics_compute_frequency)
    data = TrainingData(given.source_table, given.validation_table)
    choices, model_arch_table, functions = read_selection(given.model_selection_table)
    tables = ModelTables(given.model_output_table, bool(given.warm_start), has_several=True)
    trained_keys = set()
    if tables.existing:
        data.warn_if_unlike(tables.existing[1])
        stored = f"SELECT mst_key FROM {tables.existing[0].sql} WHERE model_weights IS NOT NULL"
        trained_keys = {row["mst_key"] for row in spi.query(stored)}

    def write(fits: ManyFits, limit: int | None = None) -> None:
        evaluated = [*range(frequency, iterations, frequency)[:limit], iterations]
        summary = [
            Field("source_table", "text", given.source_table),
            Field("validation_table", "text", given.validation_table or None),
            Field("model", "text", given.model_output_table),
            Field("model_info", "text", tables.info_name.typed),
            *fits.data_fields(),
            Field("model_arch_table", "text", model_arch_table),
            Field("model_selection_table", "text", given.model_selection_table),
            Field("object_table", "text", functions.object_table),
            Field("num_iterations", "int4", iterations),
            Field("metrics_compute_frequency", "int4", frequency),
            Field("warm_start", "bool", bool(given.warm_start)),
            Field("name", "text", given.name),
            Field("description", "text", given.description),
            *fits.closing_fields(),
            Field("metrics_iters", "int4[]", evaluated),
        ]
        fits.write(summary, lambda _: [], limit)

    with ManyFits(data, model_arch_table, functions, bool(given.use_gpus), tables) as fits:
        for key, choice in choices.items():
            if key in trained_keys:
                models = tables.existing[0]
                earlier = StoredModel.from_row(row_of(models, key, StoredModel.SELECT), models)
                fits.add(key, choice, earlier, tables.stored_state(key)[1])
            else:
                fits.add(key, choice)
        with spi.rehearsal():
            write(fits, limit=1)
        fits.search(all_at_once(choices), iterations, frequency, given.model_output_table or "")
        write(fits)
