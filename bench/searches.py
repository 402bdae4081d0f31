"""The cases of model selection."""

import json
import statistics
from functools import partial

from bench.harness import pack
from bench.named import load_public_tables
from bench.scripts.search_space import BATCH_SIZES, OPTIMIZERS, RATES, TUNER_SPACE

TUNINGS = [("jax", 125), ("tensorflow", 125)]
SEEDS = (1, 2, 3)


def images(bench):
    """16 configurations of the MLP for 5 epochs on 60,000 images, each evaluated and stored."""
    source = bench.images("mlp")
    bench.architecture("mlp")
    statements = (pack(source), *fit_many(5))
    _compare(
        bench, source, partial(bench.time_sql, *statements, drop=("packed", "choices", "many"))
    )


def fit_many(epochs):
    optimizers = {"optimizer": OPTIMIZERS, "lr": RATES}
    grid = {"loss": ["categorical_crossentropy"], "optimizer_params_list": [optimizers]}
    return (
        "DROP TABLE IF EXISTS many_info",
        f"SELECT madlib.generate_model_configs('arch', 'choices', '{{1}}', $${grid}$$, "
        f"$${{'batch_size': {BATCH_SIZES}}}$$)",
        "SELECT madlib.madlib_keras_fit_multiple_model("
        f"'packed', 'many', 'choices', {epochs}, false)",
    )


def adult(bench):
    """16 configurations of a 64-64 MLP for 5 epochs on Adult, validated after each."""
    if load_public_tables(bench):
        space = {
            "optimizer": OPTIMIZERS,
            "batch_size": BATCH_SIZES,
            "lr": RATES,
            "hidden": [64, 64],
        }
        ours = _tune(space, "method => 'grid', epochs => 5, early_stopping => false")
        _compare(bench, "adult", partial(bench.time_sql, ours))


def tuner(bench):
    """keras.tune with the time that KerasTuner's Hyperband takes, in the same space, on Adult."""
    if not load_public_tables(bench):
        return
    losses = []
    for seed in SEEDS:
        report = bench.script("keras_tuner_search", bench.dsn, seed, KERAS_BACKEND="jax")
        seconds, theirs = map(float, report.split()[-2:])
        # The budget leaves out storing the winner, so it is a little shorter.
        call = _tune(TUNER_SPACE, f"seed => {seed}, time_budget => '{0.9 * seconds} s'")
        ours, our_seconds = bench.sql(call)
        bench.figure(f"seed {seed}: KerasTuner's validation loss, in {seconds:.0f} s", theirs, "")
        bench.figure(f"seed {seed}: keras.tune's, in {our_seconds:.0f} s", ours, "")
        losses.append(ours / theirs)
    bench.target("loss over KerasTuner's, mean of the seeds", statistics.mean(losses), at_most=1)


def _tune(space, options):
    return (
        "SELECT (metrics->'log_loss')::float8, seconds FROM keras.tune('tuned', 'adult', 'income', "
        f"'{json.dumps(space)}', validation_source => 'adult_test', {options})"
    )


def _compare(bench, table, ours):
    def cold():
        bench.stop_engine()
        return ours()

    def loop(backend, steps):
        return bench.time_script("search_loop", bench.dsn, table, steps, KERAS_BACKEND=backend)

    tuned = min(loop(*tuning) for tuning in TUNINGS)
    plain = loop("tensorflow", 0)
    times = bench.medians(cold=cold, warm=ours)
    bench.figure("plain loop, one run", plain)
    bench.figure("tuned loop, the better of two back ends", tuned)
    bench.figure("pgkeras, engine cold", times["cold"])
    bench.figure("pgkeras, engine warm", times["warm"])
    bench.target("engine warm, against the plain loop", plain / times["warm"], 10)
    bench.target("engine warm, against the tuned loop", tuned / times["warm"], 2)
