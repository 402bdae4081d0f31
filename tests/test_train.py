"""keras.train: sources, tasks, splits and options."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg
import pytest

from support import SMALL, holds_rows, layer, sequential, wait_until, workers


def version(db, model="m"):
    return db.record(f"keras.versions WHERE model = '{model}' AND is_current")


def test_the_default_model_learns_what_a_line_cannot(db):
    db.run("""
        SELECT setseed(0);
        CREATE TABLE t AS SELECT *, (x > 0.5) <> (colour = 'red') OR code = 617 AS y FROM (
            SELECT random() AS x, ('{red, blue}'::text[])[1 + n % 2] AS colour, random() AS noise,
                CASE WHEN n % 11 = 0 THEN 617 ELSE floor(1000 * random()) END AS code
            FROM generate_series(1, 3000) n) s
    """)
    result = db.train_by_default("m", "t", "y")
    assert (result["model"], result["version"], result["promoted"]) == ("m", 1, True)
    assert (result["task"], result["training_rows"]) == ("binary", 2700)
    assert result["metrics"]["accuracy"] > 0.97
    assert version(db)["runtime"] == "backend"


@pytest.mark.parametrize(
    ("setup", "source"),
    [
        ("CREATE VIEW s AS TABLE customers", "s"),
        ("CREATE TEMPORARY TABLE s AS TABLE customers", "s"),
        ("CREATE MATERIALIZED VIEW s AS TABLE customers", "S"),
        (
            """CREATE TABLE s (LIKE customers) PARTITION BY HASH (id);
            CREATE TABLE s0 PARTITION OF s FOR VALUES WITH (MODULUS 2, REMAINDER 0);
            CREATE TABLE s1 PARTITION OF s FOR VALUES WITH (MODULUS 2, REMAINDER 1);
            INSERT INTO s TABLE customers""",
            "s",
        ),
        (
            "SELECT",
            " -- all\n with c AS (TABLE customers) SELECT * FROM c ORDER BY churned; -- end",
        ),
    ],
)
def test_sources(shop, setup, source):
    shop.run(setup)
    result = shop.train("m", source, "Churned")
    assert result["training_rows"] == 3600
    assert result["metrics"]["roc_auc"] > 0.85
    assert shop.encoders("m")["id"] == "left out"


def test_a_packed_table_gives_a_model_for_its_source(iris):
    assert iris.train("m", "packed", None, epochs=150)["task"] == "multiclass"
    sql = "SELECT avg((keras.predict_class('m', i) = y)::int) FROM iris i"
    assert iris.value(sql) > 0.9
    on = "SELECT value FROM keras.evaluate('m', %s) WHERE metric = 'log_loss'"
    assert iris.value(on, "packed") == pytest.approx(iris.value(on, "iris"), abs=1e-5)


@pytest.mark.parametrize(
    ("target", "options", "task", "classes"),
    [
        ("churned::int * 2 - 1", {}, "binary", "-1, 1"),
        ("complaints", {}, "regression", None),
        ("complaints * 5", {"task": "Classification"}, "multiclass", "0, 5, 10, 15, 20"),
        ("churned::int", {"task": "regression"}, "regression", None),
        ("monthly_fee::money", {}, "regression", None),
        ("(CASE WHEN churned THEN 'low' ELSE 'high' END)::level", {}, "binary", "low, high"),
        ("ARRAY[plan, region]", {}, "multilabel", "east, monthly, north, south, west, yearly"),
        ("ARRAY[churned, complaints > 1]", {}, "multilabel", "0, 1"),
        (
            "ARRAY[complaints = 0, complaints = 1, complaints > 1]::int[]",
            {},
            "multiclass",
            "0, 1, 2",
        ),
        ("ARRAY[complaints, monthly_fee]", {}, "regression", None),
    ],
)
def test_the_task_follows_the_target(shop, target, options, task, classes):
    shop.run("CREATE TYPE level AS ENUM ('low', 'high')")
    shop.run(f"CREATE VIEW v AS SELECT *, {target} AS y FROM customers")
    result = shop.train("m", "v", "y", **options)
    assert result["task"] == task
    assert shop.summary("m").get("classes") == classes
    assert result["metrics"]["r2" if task == "regression" else "roc_auc"] > 0.95
    figures = dict(shop.rows("SELECT * FROM keras.evaluate('m', 'v')"))
    assert figures["r2" if task == "regression" else "roc_auc"] > 0.95
    assert shop.value("SELECT keras.predict_table('m', 'v', 'out')") == 4000


def test_several_targets(shop):
    shop.run("""CREATE VIEW v AS SELECT age, complaints, monthly_fee AS fee, complaints > 1
        AS cross_,
        monthly_fee > 50 AS dear, 1e9 + monthly_fee AS big, -complaints AS small,
        (complaints / 2)::text AS third FROM customers""")
    inputs = ["complaints", "fee"]
    row = """'{"complaints": 4, "fee": 20}'"""
    assert shop.train("l", "v", "cross_, dear", features=inputs)["task"] == "multilabel"
    assert shop.value(f"SELECT keras.predict_class('l', {row})") == "{cross_}"
    assert shop.value(f"SELECT keras.predict_proba('l', {row}, 'dear')") < 0.1
    assert shop.value(f"SELECT keras.predict_class('l', {row}, 'dear')") == "false"
    sql = "SELECT class, probability > 0.5 FROM keras.predict('l', 'SELECT 4 complaints, 20 fee')"
    assert shop.rows(sql) == [("cross_", True), ("dear", False)]

    assert shop.train("r", "v", "{big, small}", features=inputs)["task"] == "regression"
    assert shop.value(f"SELECT keras.predict_value('r', {row}, 'big')") == pytest.approx(
        1e9 + 20, abs=2
    )
    shop.refuses(f"SELECT keras.predict_value('r', {row})", "22023", "2 numbers")

    result = shop.train_by_default("x", "v", "third, big, dear", features=inputs, epochs=5)
    assert result["task"] == "mixed"
    assert min(result["metrics"][k] for k in ("third.accuracy", "big.r2", "dear.accuracy")) > 0.97
    shop.refuses(f"SELECT keras.predict_class('x', {row})", "22023", "third, big, dear")
    shop.run("SELECT keras.predict_table('x', 'v', 'out', '{}')")
    assert [name for name, _ in shop.columns("out")] == [
        *("third_class", "third_confidence", "big_value"),
        *("dear_class", "dear_confidence", "dear_probability", "version"),
    ]


def test_rows_without_a_target_are_skipped_and_counted(shop):
    shop.run("UPDATE customers SET churned = NULL WHERE id <= 1000")
    shop.train("m", "customers", "churned")
    row = version(shop)
    assert (row["training_rows"], row["validation_rows"], row["skipped_rows"]) == (2700, 300, 1000)
    assert "skipped 1000 rows that have no target" in shop.messages


def test_encoders_learn_from_the_training_rows_alone(db):
    db.run("""CREATE TABLE t AS SELECT n AS day, n / 10 AS shop, 'shop ' || n / 10 AS name,
        (n >= 80)::int * 1000.0 + n % 2 AS x, n % 3 = 0 AS y FROM generate_series(0, 99) n""")
    detail = "SELECT detail FROM keras.features('m') WHERE feature = %s"
    db.train("m", "t", "y", time_column="day", validation_fraction=0.2)
    assert db.value(detail, "x") == "centre 0.5, scale 0.5"
    db.train("m", "t", "y", group_column="shop", validation_fraction=0.3)
    assert db.value(detail, "name").startswith("7 categories")
    assert db.value(detail, "shop") == "it is the group_column"
    held = "SELECT * FROM t WHERE day >= 60"
    db.train("m", "SELECT * FROM t WHERE day < 60", "y", validation_source=held)
    assert db.value(detail, "name").startswith("6 categories")
    stored = dict(db.rows("SELECT * FROM keras.evaluate('m')"))
    assert stored == pytest.approx(dict(db.rows("SELECT * FROM keras.evaluate('m', %s)", held)))


def test_the_split_ignores_the_order_of_the_rows(shop):
    details = []
    for order in ("id", "churned, region DESC"):
        shop.train("m", f"SELECT * FROM customers ORDER BY {order}", "churned", epochs=1)
        details.append(shop.rows("SELECT * FROM keras.features('m')"))
    assert details[0] == details[1]


def test_a_seed_repeats_a_model_and_none_does_not(shop):
    def scores(seed):
        shop.train_by_default("m", "customers", "churned", seed=seed, epochs=2)
        return shop.rows("SELECT probability FROM keras.predict('m', 'customers')")

    assert scores(5) == scores(5)
    assert scores(None) != scores(None)


def test_early_stopping_keeps_the_best_weights(shop):
    shop.train("m", "TABLE customers LIMIT 200", "churned", epochs=500, patience=4)
    row = version(shop)
    losses = shop.array(
        "SELECT validation_loss FROM keras.history WHERE model = 'm' ORDER BY epoch"
    )
    assert row["epochs_run"] == len(losses) <= row["best_epoch"] + 4
    assert losses.argmin() + 1 == row["best_epoch"] < len(losses)
    assert row["metrics"]["log_loss"] == pytest.approx(losses.min(), abs=1e-5)
    shop.train("m", "TABLE customers LIMIT 200", "churned", epochs=40, early_stopping=False)
    assert version(shop)["best_epoch"] == 40


def test_no_rows_need_be_held_out(shop):
    result = shop.train("m", "customers", "churned", validation_fraction=0)
    assert (result["training_rows"], result["metrics"]) == (4000, {})
    shop.refuses("SELECT keras.evaluate('m')", "22023", "Give a source")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, 0.2),
        ({"class_weight": "balanced"}, 0.5),
        ({"class_weight": '{"yes": 16}'}, 0.8),
        ({"weight_column": "w"}, 1 / 3),
        ({"weight_column": "w", "class_weight": '{"f": 0.5}', "architecture": {"members": 2}}, 0.5),
    ],
)
def test_weights_shift_the_probability(db, options, expected):
    db.run("""CREATE TABLE t AS SELECT 1.0 AS x, n % 5 = 0 AS y, 1 + (n % 5 = 0)::int AS w
        FROM generate_series(1, 5000) n""")
    db.train("m", "t", "y", features=["x"], **options)
    assert db.value("SELECT keras.predict_proba('m', '{1}')") == pytest.approx(expected, abs=0.03)


def test_a_warm_start_goes_on_from_the_current_version(churn):
    before = churn.rows("SELECT probability FROM keras.predict('churn', 'customers')")
    few = "SELECT * FROM customers WHERE region = 'west'"
    churn.train("churn", few, None, warm_start=True, learning_rate=0.0, epochs=1)
    assert churn.rows("SELECT probability FROM keras.predict('churn@2', 'customers')") == before
    churn.train("churn", few, None, warm_start=True)
    assert churn.rows("SELECT probability FROM keras.predict('churn@3', 'customers')") != before
    churn.run("ALTER TABLE customers ALTER churned TYPE text; UPDATE customers SET churned = 'x'")
    churn.refuses("SELECT keras.train('churn', 'customers', warm_start => true)", "22000", '"x"')


def test_keras_metrics_are_in_the_targets_units(shop):
    result = shop.train("m", "customers", "monthly_fee", metrics=["mean_absolute_error"])
    assert result["metrics"]["mean_absolute_error"] == pytest.approx(result["metrics"]["mae"], 1e-4)
    assert shop.value(
        "SELECT count(metrics->'mean_absolute_error') FROM keras.history WHERE model = 'm'"
    )


@pytest.mark.parametrize(
    ("last", "loss"),
    [
        (layer("Dense", units=1, activation="sigmoid"), None),
        (layer("Dense", units=2, activation="softmax"), None),
        (layer("Dense", units=2, activation="softmax"), "categorical_crossentropy"),
    ],
)
def test_keras_json_gets_its_input_shape(shop, last, loss):
    architecture = {"class_name": "Sequential", "config": {"layers": [last]}}
    result = shop.train("m", "customers", "churned", architecture=architecture, loss=loss)
    assert result["metrics"]["roc_auc"] > 0.85
    sql = "SELECT corr(keras.predict_proba('m', c), churned::int) FROM customers c"
    assert shop.value(sql) > 0.5


@pytest.mark.parametrize(
    ("target", "optimizer"), [("monthly_fee", "SGD(lr=1000)"), ("churned", "Adam(lr=1e4)")]
)
def test_divergence_stores_nothing(shop, target, optimizer):
    shop.refuses(
        f"SELECT keras.train('m', 'customers', '{target}', architecture => '{SMALL}', "
        f"optimizer => '{optimizer}', epochs => 3, seed => 1)",
        "22000",
        "diverged",
    )


def test_progress_shows_to_its_own_role_and_ends_with_the_job(connect, shop, guest):
    watcher = connect()
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(shop.train, "m", "customers", "churned", epochs=99_999, patience=99_999)
        sql = "SELECT pid, model, phase, rows_read, epochs FROM keras.progress WHERE loss > 0"
        assert wait_until(lambda: watcher.rows(sql)) == [(shop.pid, "m", "training", 4000, 99_999)]
        assert guest.rows("TABLE keras.progress") == []
        watcher.run("SELECT pg_terminate_backend(%s)", shop.pid)
        with pytest.raises(psycopg.errors.AdminShutdown):
            job.result()
    wait_until(lambda: not watcher.rows("TABLE keras.progress"))
    assert watcher.tables() == {"customers"}


def network(shape, **last):
    return f"architecture => '{sequential(shape, layer('Dense', **last))}'"


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "words"),
    [
        ("'m', 'nothing', 'y'", "42P01", "nothing"),
        ("'m', 'SELEC 1', 'y'", "22023", "invalid table name"),
        ("'m', 'SELECT nope', 'y'", "42703", "nope"),
        ("'m', 'customers'", "22023", "target"),
        ("'m', 'customers', 'chrned'", "42703", "chrned"),
        ("'m', 'SELECT 1 a, 2 a, 3 y', 'y'", "42701", '"a"'),
        ("'m', 'TABLE customers LIMIT 0', 'churned'", "22000", "empty"),
        ("'m', 'SELECT 1 x, NULL::int y', 'y'", "22000", "no row"),
        ("'m', 'SELECT * FROM customers WHERE churned', 'churned'", "22000", "only the value"),
        ("'m', 'SELECT age, id::text y FROM customers', 'y'", "22000", "4000 different"),
        ("'m', 'SELECT id, churned FROM customers', 'churned'", "22023", "no column to learn"),
        ("'m', 'SELECT 1 x, ''{}''::json y', 'y'", "42804", "json"),
        ("NULL, 'customers', 'churned'", "22023", "name"),
        ("'m@2', 'customers', 'churned'", "22023", "never change"),
        ("'pg_temp.m', 'customers', 'churned'", "0A000", "temporary"),
        ("'keras.m', 'customers', 'churned'", "42501", "cannot create model"),
        ("repeat('m', 58), 'customers', 'churned'", "42622", "57"),
        *(
            (f"'m', 'customers', 'churned', {options}", sqlstate, words)
            for options, sqlstate, words in [
                ("exclude => '{agee}'", "42703", "agee"),
                ("features => '{age, churned}'", "22023", "both"),
                ("features => '{age, NULL}'", "22023", "NULL"),
                ("task => 'cluster'", "22023", "regression"),
                ("""encoders => '{"age": "fancy"}'""", "22023", "fancy"),
                ("""encoders => '{"age": "datetime"}'""", "42804", "age"),
                ("encoders => '[]'", "22023", "JSON object"),
                ("""architecture => '{"hiden": [3]}'""", "22023", "hiden"),
                ("""architecture => '{"hidden": [0]}'""", "22023", "hidden"),
                (
                    "architecture => "
                    f"'{json.dumps(layer('Sequential', layers=[layer('Lambda')]))}'",
                    "0A000",
                    "Lambda",
                ),
                (network([3], units=1, activation="sigmoid"), "22023", "[3]"),
                ("features => '{complaints}', " + network([1], units=3), "22023", "[3]"),
                ("features => '{complaints}', " + network([1], units=1), "22023", "sigmoid"),
                ("validation_fraction => 1", "22023", "validation_fraction"),
                ("validation_source => 'customers', time_column => 'id'", "22023", "together"),
                ("validation_source => 'SELECT 1 AS age'", "42703", "region"),
                ("time_column => 'plan'", "42804", "plan"),
                ("weight_column => 'age'", "22000", "weight_column"),
                ("""class_weight => '{"maybe": 2}'""", "22023", "maybe"),
                ("epochs => 0", "22023", "epochs"),
                ("optimizer => 'adamm'", "22023", "adamm"),
                ("loss => 'sparse_categorical_crossentropy'", "22023", "binary"),
                ("warm_start => true", "42704", "does not exist"),
                ("promote => 'maybe'", "22023", "if_better"),
                ("device => 'gpu'", "55000", "GPU"),
            ]
        ),
    ],
)
def test_bad_input_is_named(shop, arguments, sqlstate, words):
    shop.refuses(f"SELECT keras.train({arguments})", sqlstate, words)


def test_no_worker_keeps_the_rows(server, shop):
    shop.train("m", "customers", "churned", architecture={"hidden": [7]}, epochs=1)
    wait_until(lambda: not any(holds_rows(server, pid) for pid in workers(server)), seconds=5)


def test_a_tiny_table_trains(db):
    result = db.train_by_default("m", "VALUES (1, 'a'), (2, 'b'), (3, 'a')", "column2", epochs=2)
    assert result["training_rows"] >= 2
    assert np.isfinite(db.value("SELECT keras.predict_proba('m', '[2]')"))
