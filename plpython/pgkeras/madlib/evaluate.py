"""madlib_keras_evaluate: a stored model's loss and metrics over a packed table."""

from pgkeras.db import engine, output
from pgkeras.db.boundary import sql_function
from pgkeras.db.engine import Needs
from pgkeras.db.names import output_name
from pgkeras.db.output import Field
from pgkeras.errors import PgKerasError
from pgkeras.madlib.figures import Figures
from pgkeras.madlib.objects import open_functions
from pgkeras.madlib.packed import PackedTable
from pgkeras.madlib.params import parse_compile_params
from pgkeras.madlib.stored import TrainedModel


@sql_function(needs="predict")
def madlib_keras_evaluate(
    model_table: str | None,
    test_table: str | None,
    output_table: str | None,
    use_gpus: bool | None,
    mst_key: int | None,
) -> None:
    model = TrainedModel(model_table, mst_key)
    data = PackedTable(test_table, "test_table")
    name = output.claim(output_name(output_table, "output_table"))
    try:  # the object table may be gone, which matters only if the model uses it
        params = parse_compile_params(model.compile_params, open_functions(None))
    except PgKerasError:
        functions = open_functions(model.object_table, may_qualify=True)
        params = parse_compile_params(model.compile_params, functions)
    objective = params.objective(model.stored.architecture.output_names)
    needs = Needs(model.stored.architecture, use_gpus, objective.has_pickles)
    with data.machines(use_gpus) as machines, machines.start_job(needs) as job:
        data.require_fit(model.stored.load(job, use_gpus), objective)
        model.encoding.warn_if_unlike(data.encoding)
        with engine.lease() as lease:
            scores = job.evaluate(job.attach(data.load(lease)), objective)

    figures = Figures(params, model.encoding)
    fields = [
        Field("loss", "float8", scores.loss),
        Field("metric", "float8", figures.first(scores)),
        Field("metrics_type", "text[]", figures.metrics_type),
        Field("loss_type", "text", params.loss_type),
    ]
    if figures.needs_column:
        fields.append(Field("all_metrics", "jsonb", figures.as_json(scores)))
    output.create_with_row(name, fields)
