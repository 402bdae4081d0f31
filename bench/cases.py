"""The list of cases, and those of the `madlib` functions."""

import statistics
from functools import partial
from itertools import count

import numpy as np

from bench import cluster, content, named, records, scale, searches
from bench.harness import best_tuned_fit, fit, pack
from bench.models import MODELS

OUTPUTS = ("packed", "model")


def whole_job(bench):
    """Pack and fit the MLP: 60,000 images, 5 epochs, one evaluation pass, model stored."""
    source, test = bench.images("mlp"), bench.images("mlp", "t10k")
    bench.architecture("mlp")
    ours = partial(bench.time_sql, pack(source), fit("mlp", 5), drop=OUTPUTS)
    numbers = count()

    def with_new_model():
        name = f'"name": "net{next(numbers)}", "layers"'  # the engine knows models by their JSON
        renamed = MODELS["mlp"].json.replace('"layers"', name)
        bench.sql(f"UPDATE arch SET model_arch = '{renamed}'")
        return ours()

    def cold():
        bench.stop_engine()
        return ours()

    title, tuned = best_tuned_fit(bench, source)
    times = bench.medians(
        cold=cold,
        new=with_new_model,
        warm=ours,
        tuned=tuned,
        plain=partial(bench.time_script, "plain_fit", bench.dsn, source),
    )
    bench.figure("plain script", times["plain"])
    bench.figure(title, times["tuned"])
    bench.figure("pgkeras, engine warm", times["warm"])
    bench.figure("pgkeras, engine warm, a model that it has not seen", times["new"])
    bench.figure("pgkeras, engine cold", times["cold"])
    bench.target("engine warm, against the tuned script", times["tuned"] / times["warm"], 2)
    bench.target("engine warm, against the plain script", times["plain"] / times["warm"], 6)
    bench.figure("unseen model, against the tuned script", times["tuned"] / times["new"], "x")
    bench.drop("test_packed", "scores")
    (accuracy,) = bench.sql(
        f"SELECT madlib.validation_preprocessor_dl('{test}', 'test_packed', 'y', 'x', 'packed')",
        "SELECT madlib.madlib_keras_evaluate('model', 'test_packed', 'scores')",
        "SELECT metric FROM scores",
    )
    bench.target("test accuracy", accuracy, 0.86, unit="")


def steady_epoch(model, at_least, bench):
    bench.architecture(model)
    bench.time_sql(pack(bench.images(model)), drop=OUTPUTS)

    def ours():
        return statistics.median(bench.epochs(model, 4)[1:])

    times = bench.medians(ours=ours, keras=lambda: float(bench.script("default_epoch", model)))
    bench.figure("default model.fit on arrays in memory", times["keras"])
    bench.figure("pgkeras", times["ours"])
    bench.target("against default model.fit", times["keras"] / times["ours"], at_least)


def packing(bench):
    """Packing, beside a server-side binary COPY of the source to a file."""
    random = np.random.default_rng(0)
    for rows in (250_000, 1_000_000):
        bench.create_table(f"narrow{rows}", random.normal(size=(rows, 20)), np.arange(rows) % 10)
    images = bench.images("mlp")
    bench.sql(f"CREATE TABLE quarter AS SELECT * FROM {images} LIMIT 15000", "VACUUM quarter")

    for title, source, quarter, sizes in (
        ("60,000 x 784", images, "quarter", ("NULL", 1, 100, 60_000)),
        ("1,000,000 x 20", "narrow1000000", "narrow250000", ("NULL", 10, 1_000_000)),
    ):
        export = f"COPY analyst.{source} TO '{bench.scratch_file()}' (FORMAT binary)"
        for size in sizes:
            times = bench.medians(
                copy=partial(bench.timed, partial(bench.admin.execute, export)),
                whole=partial(bench.time_sql, pack(source, buffer_size=size), drop=OUTPUTS),
                quarter=partial(bench.time_sql, pack(quarter, buffer_size=size), drop=OUTPUTS),
            )
            bench.figure(f"{title}, buffer_size {size}", times["whole"])
            ratio = times["whole"] / times["copy"]
            bench.target(f"  time over COPY's {times['copy']:.2f} s", ratio, at_most=2.5)
            growth = times["whole"] / times["quarter"]
            bench.target("  time over that of a quarter of the rows", growth, at_most=5)


def prediction(bench):
    """Predict 60,000 images into a table, with the MLP."""
    source = bench.images("mlp")
    bench.architecture("mlp")
    bench.time_sql(pack(source), fit("mlp", 1), drop=OUTPUTS)
    for kind in ("response", "prob"):
        ours = (
            f"SELECT madlib.madlib_keras_predict('model', '{source}', 'id', 'x', 'out', '{kind}')"
        )
        times = bench.medians(
            ours=partial(bench.time_sql, ours, drop=["out"]),
            plain=partial(bench.time_script, "plain_predict", bench.dsn, source, kind),
        )
        bench.figure(f"plain script, '{kind}'", times["plain"])
        bench.figure(f"pgkeras, '{kind}'", times["ours"])
        bench.target("against the plain script", times["plain"] / times["ours"], 3)


def _epoch_case(model, at_least):
    case = partial(steady_epoch, model, at_least)
    case.__doc__ = f"A steady epoch of the {model} network, over 60,000 rows."
    return case


CASES = {
    "fit": whole_job,
    "epoch-small": _epoch_case("small", 8),
    "epoch-mlp": _epoch_case("mlp", 8),
    "epoch-cnn": _epoch_case("cnn", 1.5),
    "epoch-lstm": _epoch_case("lstm", 4),
    "pack": packing,
    "predict": prediction,
    "quality": named.quality,
    "one-row": named.one_row,
    "predict-table": named.predict_table,
    "train": named.train,
    "search-mlp": searches.images,
    "search-adult": searches.adult,
    "tuner": searches.tuner,
    "second-fit": scale.second_fit,
    "spilled": scale.spilled,
    "label-order": scale.label_order,
    "growth": scale.growth,
    "records": records.formats,
    "export": records.export_memory,
    "cluster": cluster.search,
    "images": content.images,
    "text": content.text,
    "forecasts": content.forecasts,
}
