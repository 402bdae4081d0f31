"""The cases of images, text and forecasts, all with default options."""

import time

import psycopg
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from bench import fashion
from examples import data

SERIES = {
    "co2": (data.co2, 26),
    "sea": (data.sea_temperature, 12),
    "equipment": (data.equipment, 6),
}


def images(bench):
    """Fashion-MNIST as PNG files, beside a script that trains the same network. Each runs once."""
    for table, part in (("pictures", "train"), ("pictures_test", "t10k")):
        pixels, labels = fashion.load(part, (28, 28))
        rows = zip(map(data.png, pixels), labels.tolist(), strict=True)
        _create(bench, table, "image bytea, label integer", rows)
    ours = bench.time_sql("SELECT keras.train('fashion', 'pictures', 'label')")
    path = bench.scratch_file().with_suffix(".keras")
    path.write_bytes(bench.sql("SELECT keras.export_model('fashion')")[0])
    facts = "SELECT epochs_run, options->'batch_size' FROM keras.versions WHERE model = 'fashion'"
    epochs, batch_size = bench.sql(facts)
    accuracy = _metrics(bench, "fashion", "pictures_test")["accuracy"]
    bench.figure(f"pgkeras, {epochs} epochs", ours)
    bench.target("test accuracy", accuracy, 0.91, unit="")
    bench.figure(
        "plain script",
        plain := bench.time_script("plain_images", bench.dsn, path, epochs, batch_size),
    )
    bench.target("against the plain script", plain / ours, 1.5)


def text(bench):
    """Film reviews, of which a fifth are test rows, beside TF-IDF with logistic regression."""
    for source in ("imdb", "rotten_tomatoes"):
        rows = data.reviews(source)
        test, train = rows[: len(rows) // 5], rows[len(rows) // 5 :]
        for table, part in ((source, train), (f"{source}_test", test)):
            _create(bench, table, "review text, liked boolean", part)
        seconds = bench.time_sql(f"SELECT keras.train('{source}', '{source}', 'liked')")
        began = time.perf_counter()
        rival = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(
            *zip(*train, strict=True)
        )
        title = f"{source}: scikit-learn's accuracy, in {time.perf_counter() - began:.1f} s"
        bench.figure(title, theirs := rival.score(*zip(*test, strict=True)), "")
        ours = _metrics(bench, source, f"{source}_test")["accuracy"]
        bench.target(f"  pgkeras, in {seconds:.1f} s", ours, round(theirs - 0.01, 3), unit="")


def forecasts(bench):
    """Trained on the first four fifths of a series, and judged from every later origin."""
    for name, (load, horizon) in SERIES.items():
        _create(bench, name, "day date, y real", rows := load())
        seconds = bench.time_sql(
            f"SELECT keras.train('{name}', 'SELECT * FROM {name} WHERE id <= {len(rows) * 0.8}', "
            f"'y', task => 'forecast', time_column => 'day', horizon => {horizon})"
        )
        figures = _metrics(bench, name, name)
        bench.figure(
            f"{name}, {horizon} steps: MAE, trained in {seconds:.1f} s", figures["mae"], ""
        )
        ratio = figures["mae"] / figures["seasonal_naive_mae"]
        bench.target("  over seasonal naive", ratio, at_most=1)
        coverage = 100 * figures["coverage_90"]
        bench.target(
            f"  coverage of {coverage:.0f}%, points from 90",
            abs(coverage - 90),
            at_most=10,
            unit="",
        )


def _create(bench, table, columns, rows):
    with psycopg.connect(bench.dsn) as connection:
        data.create(connection, table, columns, rows)


def _metrics(bench, model, source):
    return bench.sql(
        f"SELECT jsonb_object_agg(metric, value) FROM keras.evaluate('{model}', '{source}')"
    )[0]
