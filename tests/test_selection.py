"""MADlib's model selection and AutoML."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import psycopg
import pytest

from support import COMPILE, holds_rows, layer, net, sequential, wait_until, workers

GRID = """{'loss': ['categorical_crossentropy'], 'metrics': ['accuracy'],
    'optimizer_params_list': [{'optimizer': ['Adam', 'sgd'], 'lr': [0.001, 0.1, 'log']}]}"""
INFO = """mst_key model_id compile_params fit_params model_type model_size metrics_elapsed_time
    metrics_type loss_type training_metrics_final training_loss_final training_metrics training_loss
    validation_metrics_final validation_loss_final validation_metrics validation_loss"""
CLOSING = """name description start_training_time end_training_time madlib_version num_classes
    y_class_values dependent_vartype normalizing_const"""
OPENING = """source_table validation_table model model_info dependent_varname independent_varname
    model_arch_table model_selection_table"""
ROWS = "SELECT * FROM choices ORDER BY mst_key"


def names(db, table):
    return [name for name, _ in db.columns(table)]


def select(db, compile_list, fit_list=("batch_size=16",), ids=(1,)):
    sql = (
        "SELECT load_model_selection_table('arch', 'choices', %s::int[], %s::varchar[], "
        "%s::varchar[])"
    )
    db.run(sql, list(ids), list(compile_list), list(fit_list))


def generate(compile_grid=GRID, fit_grid="{}", more=", 'random', 3", ids="{1}"):
    grids = f"$${compile_grid}$$, $${fit_grid}$$"
    return f"SELECT generate_model_configs('arch', 'choices', '{ids}', {grids} {more})"


def fit_many(iterations=2, more=""):
    tables = "'packed', 'many', 'choices'"
    return f"SELECT madlib_keras_fit_multiple_model({tables}, {iterations}, false{more})"


def automl(method="NULL", params="NULL", more="", grid=GRID):
    return (
        f"SELECT madlib_keras_automl('packed', 'many', 'arch', 'best', '{{1}}', $${grid}$$, "
        f"$${{'batch_size': [16, 32]}}$$, {method}, {params}{more})"
    )


def weights(db, key):
    return db.weights(f"many WHERE mst_key = {key}")


def test_a_selection_table_holds_the_product_without_twins(iris):
    iris.load(net([4], 3))
    twins = [
        "loss=mse, optimizer='Adam(lr=0.1)'",
        "optimizer=sgd,loss=mse",
        " optimizer = Adam(lr=0.1), loss='mse'",
    ]
    select(iris, twins, ["epochs=1", "epochs=2"], ids=[2, 1, 2])
    expected = [(i, c, f) for i in (1, 2) for c in twins[:0:-1] for f in ("epochs=1", "epochs=2")]
    assert iris.rows(ROWS) == [(key, *row) for key, row in enumerate(expected, 1)]
    assert iris.record("choices_summary") == {"model_arch_table": "arch", "object_table": None}


def test_a_grid_has_madlibs_order_and_spelling_and_appends(iris):
    iris.load(net([4], 3))
    grid = """{'loss': ['mse'], 'optimizer_params_list': [{'optimizer': ['adam'], 'lr': [0.01],
        'decay': [1e-4]}, {'rho': [0.8]}, {'optimizer': ['SGD']}], 'metrics': ['accuracy']}"""
    iris.run(generate(grid, "{'batch_size': [8, 16], 'epochs': [1]}", ", 'GR'", "{2, 1}"))
    rows = iris.rows(ROWS)
    assert [row[1:] for row in rows] == [
        (
            model,
            f"optimizer='{optimizer}',loss='mse',metrics=['accuracy']",
            f"batch_size={size},epochs=1",
        )
        for optimizer in ("Adam(lr=0.01,decay=0.0001)", "RMSprop(rho=0.8)", "SGD()")
        for size in (8, 16)
        for model in (1, 2)
    ]
    for change in ("SELECT", "DROP TABLE choices_summary"):
        iris.run(change)
        iris.run(generate(grid, "{'epochs': [1], 'batch_size': [8, 4]}", ""))
        assert [row[0] for row in iris.rows(ROWS)] == list(range(1, 16))
        assert iris.record("choices_summary")["model_arch_table"] == "arch"


def test_d20_random_draws_repeat_by_their_state_and_never_twice(iris):
    def drawn(state, count=40, grid=GRID, fit="{'batch_size': [4, 64, 'log']}"):
        iris.run("DROP TABLE IF EXISTS choices, choices_summary")
        iris.run(generate(grid, fit, f", 'r', {count}, {state}"))
        return iris.rows(ROWS)

    rows = drawn(0)
    assert len(rows) == 40
    assert rows == drawn(0) != drawn(1)
    rates = [float(re.search(r"lr=([^)]*)", row[2])[1]) for row in rows]
    assert 0.001 <= min(rates) < 0.003 < np.median(rates) < 0.03 < max(rates) <= 0.1
    assert all(re.fullmatch(r"batch_size=\d+", row[3]) for row in rows)
    near_one = (
        "{'loss': ['mse'], 'optimizer_params_list': [{'rho': [0.9, 0.9999, 'log_near_one']}]}"
    )
    assert (
        np.median([float(re.search(r"rho=([^)]*)", row[2])[1]) for row in drawn(0, grid=near_one)])
        > 0.99
    )
    assert len(drawn(0, grid="{'loss': ['mse', 'mae']}", fit="{}")) == 2


def test_each_configuration_ends_as_it_would_alone(iris):
    iris.load(
        sequential([4], layer("Dropout", rate=0.2), layer("Dense", units=3, activation="softmax"))
    )
    iris.run("SELECT validation_preprocessor_dl('iris', 'held', 'y', 'x', 'packed')")
    optimizers = (
        "Adam(lr=0.05, beta_1=0.8)",
        "Adam(lr=0.01, beta_1=0.6, decay=0.1)",
        "SGD(momentum=0.5)",
    )
    select(
        iris, [COMPILE.replace("Adam(lr=0.05)", optimizer) for optimizer in optimizers], ids=(1, 2)
    )
    iris.run(f"SELECT setseed(0.3); {fit_many(3, ''', 'held', 2''')}")
    assert names(iris, "many_info") == INFO.split()
    assert names(iris, "many")[:4] == ["mst_key", "model_weights", "model_arch", "__dist_key__"]
    summary = iris.record("many_summary")
    assert (
        list(summary)
        == f"""{OPENING} object_table num_iterations metrics_compute_frequency warm_start
            {CLOSING} metrics_iters""".split()
    )
    assert (summary["model_info"], summary["num_classes"], summary["metrics_iters"]) == (
        "many_info",
        [3],
        [2, 3],
    )
    for key, model_id, compile_params, fit_params in iris.rows(ROWS):
        iris.run("SELECT setseed(0.3)")
        alone = iris.fit(
            f"m{key}",
            compile_params,
            fit_params,
            3,
            model_id=model_id,
            validation_table="held",
            metrics_compute_frequency=2,
        )
        np.testing.assert_allclose(weights(iris, key), iris.weights(f"m{key}"), atol=1e-6)
        info = iris.record(f"many_info WHERE mst_key = {key}")
        for column in ("training_loss", "validation_metrics", "model_size"):
            assert info[column] == pytest.approx(alone[column], abs=1e-6)
    iris.run("SELECT madlib_keras_evaluate('many', 'held', 'scores', false, 6)")
    assert iris.record("scores")["loss"] == pytest.approx(info["validation_loss_final"])
    iris.run(
        "SELECT madlib_keras_predict('many', 'iris', 'id', 'x', 'out', 'response', mst_key => 6)"
    )
    assert iris.value(
        "SELECT avg((class_value = y)::int)::real FROM out JOIN iris USING (id)"
    ) == pytest.approx(info["training_metrics_final"])
    iris.run("SELECT keras.import_madlib('named', 'many', 6)")


def test_d11_a_warm_start_resumes_kept_keys_and_starts_new_ones(iris):
    select(iris, [COMPILE], ["shuffle=False", "epochs=2"])
    iris.run(f"SELECT setseed(0); {fit_many(2)}")
    given = np.linspace(-1, 1, 67)
    iris.load(net([4], 3), given)
    iris.run("DELETE FROM choices WHERE mst_key = 2")
    iris.run("INSERT INTO choices VALUES (7, 2, 'optimizer=SGD(lr=0), loss=mse', '')")
    iris.run(fit_many(1, ", warm_start => true"))
    assert iris.rows(
        "SELECT mst_key, metrics_type FROM many NATURAL JOIN many_info ORDER BY 1"
    ) == [(1, ["accuracy"]), (7, None)]
    np.testing.assert_allclose(weights(iris, 7), given, atol=1e-6)
    iris.run("SELECT setseed(0)")
    iris.fit(fit="shuffle=False", iterations=3)
    np.testing.assert_allclose(weights(iris, 1), iris.weights(), atol=1e-6)


def busy_workers(server):
    return [pid for pid in workers(server) if holds_rows(server, pid)]


def test_a_trial_that_crashes_or_diverges_is_recorded_and_the_rest_go_on(server, iris):
    select(iris, [COMPILE], ["epochs=100000000, batch_size=1"])
    iris.load(net([4], 3, None))
    iris.run(
        "INSERT INTO choices VALUES (2, 2, 'optimizer=SGD(lr=1e9), loss=mse', ''), (3, 1, %s, '')",
        COMPILE,
    )
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        job = pool.submit(iris.run, fit_many())
        stack.callback(iris.connection.cancel)  # or a failure would wait for ever
        wait_until(lambda: any(text.startswith("mst_key 3: iteration 2") for text in iris.messages))
        (endless,) = wait_until(lambda: len(busy := busy_workers(server)) == 1 and busy)
        os.kill(endless, signal.SIGKILL)
        job.result()
    rows = iris.rows(
        "SELECT error, model_weights IS NULL, training_loss_final FROM many NATURAL "
        "JOIN many_info ORDER BY mst_key"
    )
    assert rows[0] == (rows[0][0], True, None)
    assert "ended unexpectedly" in rows[0][0]
    assert np.isnan(rows[1][2])
    assert rows[2][:2] == (None, False)


def test_trials_run_side_by_side_and_stop_within_a_second(server, iris):
    select(iris, [COMPILE], [f"epochs=100000000, batch_size={size}" for size in (1, 2, 3)])
    before = iris.tables()
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        job = pool.submit(iris.run, fit_many())
        stack.callback(iris.connection.cancel)
        wait_until(lambda: len(busy_workers(server)) > 1)
        began = time.monotonic()
        iris.connection.cancel()
        with pytest.raises(psycopg.errors.QueryCanceled):
            job.result()
        wait_until(lambda: not busy_workers(server))
        assert time.monotonic() - began < 1
    assert iris.tables() == before


def test_hyperbands_schedule(db):
    def schedule(arguments):
        db.run(f"DROP TABLE IF EXISTS s; SELECT hyperband_schedule('s', {arguments})")
        return db.rows("SELECT s, i, n_i, r_i FROM s")

    assert schedule("6") == [(1, 0, 3, 2), (1, 1, 1, 6), (0, 0, 2, 6)]
    assert schedule("6, 3, 1") == [(1, 0, 3, 2)]
    assert schedule("5, 2")[:2] == [(2, 0, 4, 1), (2, 1, 2, 2)]
    assert [n for _, i, n, _ in schedule("81") if i == 0] == [81, 27, 9, 6, 5]
    assert len(schedule("243")) == 21


def test_d13_hyperband_trains_its_survivors_further(iris):
    iris.run(f"SELECT setseed(0); {automl(more=', 5, metrics_compute_frequency => 3')}")
    assert names(iris, "many_info") == [*INFO.split(), "metrics_iters", "s", "i"]
    rows = iris.rows("SELECT mst_key, s, i, metrics_iters, training_loss FROM many_info ORDER BY 1")
    survivor = min(rows[:3], key=lambda row: row[4][0])[0]
    assert [row[1:4] for row in rows] == [
        *((1, 1, [2, 5, 8]) if key == survivor else (1, 0, [2]) for key in (1, 2, 3)),
        *[(0, 0, [5, 8])] * 2,
    ]
    best = iris.record("best")
    assert best["mst_key"] == min(rows, key=lambda row: row[4][-1])[0]
    summary = iris.record("many_summary")
    assert (
        list(summary)
        == f"""{OPENING} automl_method automl_params random_state object_table use_gpus
            metrics_compute_frequency {CLOSING}""".split()
    )
    assert (summary["automl_params"], summary["random_state"]) == ("R=6, eta=3, skip_last=0", "5")
    row = iris.record(f"many_info WHERE mst_key = {survivor}")
    iris.run("SELECT setseed(0)")
    iris.fit("alone", row["compile_params"], row["fit_params"], 8)
    np.testing.assert_allclose(weights(iris, survivor), iris.weights("alone"), atol=1e-6)
    iris.run("SELECT madlib_keras_fit_multiple_model('packed', 'again', 'best', 1, false)")
    iris.run("SELECT madlib_keras_evaluate('many', 'packed', 'scores', false, %s)", best["mst_key"])


@pytest.mark.parametrize("algorithm", ["TPE", "rand"])
def test_hyperopt_ranks_by_validation_loss(iris, algorithm):
    iris.run("CREATE VIEW few AS SELECT * FROM iris WHERE id < 20")
    iris.run("SELECT validation_preprocessor_dl('few', 'held', 'y', 'x', 'packed')")
    params = f"'num_configs=9, algorithm={algorithm}'"
    iris.run(automl("'HyperOpt'", params, ", validation_table => 'held'"))
    rows = iris.rows(
        "SELECT validation_loss_final, mst_key, metrics_iters FROM many_info ORDER BY 2"
    )
    assert [row[1:] for row in rows] == [(key, [5]) for key in range(1, 10)]
    assert iris.record("best")["mst_key"] == min(rows)[1]
    assert names(iris, "many_info") == [*INFO.split(), "metrics_iters"]


LIST = "SELECT load_model_selection_table('arch', 'choices', {}, {}, {})"
ONE = "ARRAY['optimizer=sgd, loss=mse']"
LISTED = LIST.format("'{1}'", ONE, "ARRAY['']")
BAD = "22023"


@pytest.mark.parametrize(
    ("set_up", "call", "sqlstate", "words"),
    [
        ("", fit_many(), "42P01", "load_model_selection_table"),
        (LISTED, fit_many(0), BAD, "num_iterations"),
        (LISTED, fit_many(2, ", NULL, 3"), BAD, "from 1 to 2"),
        (LISTED, fit_many(2, ", warm_start => true"), "42P01", "many"),
        (f"{LISTED}; CREATE TABLE many_info ()", fit_many(), "42P07", "many_info"),
        (f"{LISTED}; UPDATE choices SET model_id = 5", fit_many(), "42704", "model_id 5"),
        (f"{LISTED}; UPDATE arch SET model_arch = '{net([5], 3)}'", fit_many(), BAD, "[5]"),
        (LISTED, fit_many().replace("false", "true"), "55000", "GPU"),
        ("", LIST.format("'{1, 4}'", ONE, "ARRAY['']"), "42704", "model_id 4"),
        (LISTED, LISTED, "42P07", "choices"),
        ("", LIST.format("'{1}'", "NULL", "ARRAY['']"), BAD, "compile_params_list"),
        ("", LIST.format("'{1}'", ONE, "'{}'"), BAD, "fit_params_list"),
        ("", LIST.format("'{1}'", ONE, "ARRAY['epoch=1']"), BAD, "invalid fit params 'epoch=1'"),
        (
            f"{LISTED}; UPDATE choices_summary SET model_arch_table = 'iris'",
            generate(),
            BAD,
            "'iris'",
        ),
        ("", generate("{'loss': ['nope']}"), BAD, "invalid compile params"),
        (
            "",
            generate(fit_grid="{'callbacks': ['[TensorBoard(log_dir=\"x\")]']}"),
            "42501",
            "superuser",
        ),
        ("", generate("{'loss': 'mse'}"), BAD, "compile_params_grid"),
        ("", generate(fit_grid="[1]"), BAD, "fit_params_grid"),
        ("", generate(more=", 'bayes'"), BAD, "search_type"),
        ("", generate(more=", 'grid', 3"), BAD, "num_configs"),
        ("", generate(more=""), BAD, 'distribution of "lr"'),
        ("", generate(more=", 'random', 0"), BAD, "num_configs"),
        ("", generate(more=", 'random', 10001"), "54000", "10000"),
        ("", generate("{'optimizer_params_list': [{}]}"), BAD, "empty"),
        ("", generate("{'lr': [1], 'optimizer_params_list': [{'lr': [1]}]}"), BAD, '"lr"'),
        ("", generate(GRID.replace("0.001", "0.2")), BAD, "low below high"),
        ("", generate(GRID.replace("'log'", "'normal'")), BAD, "log_near_one"),
        ("", automl("'bohb'"), BAD, "hyperopt"),
        ("", automl(params="'r=6'"), BAD, "skip_last"),
        ("", automl(params="'eta=1'"), BAD, "eta"),
        ("", automl(params="'R=2'"), BAD, "R must"),
        ("", automl(params="'R=2000000000'"), "54000", "10000"),
        ("", automl(params="'skip_last=2'"), BAD, "from 0 to 1"),
        ("", automl("'hyperopt'", "'num_configs=0'"), BAD, "num_configs"),
        ("", automl("'hyperopt'", "'algorithm=anneal'"), BAD, "tpe"),
        ("", automl("'hyperopt'", grid="{'loss': ['mse']}"), BAD, "optimizer_params_list"),
        (
            "",
            automl("'hyperopt'", grid=GRID.replace("'log'", "'log_near_one'")),
            BAD,
            "log_near_one",
        ),
        ("", automl("'hyperopt'", grid=GRID.replace("'sgd'", "'sdg'")), BAD, "sdg"),
        ("CREATE TABLE best ()", automl(), "42P07", "best"),
        ("", "SELECT hyperband_schedule('arch', 9)", "42P07", "arch"),
    ],
)
def test_rules(iris, set_up, call, sqlstate, words):
    iris.run(set_up or "SELECT")
    iris.refuses(call, sqlstate, words)
