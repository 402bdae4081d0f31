"""A real Ray cluster of two nodes. Node 2 has room for 4 MB of rows, and claims a GPU."""

import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg
import pytest
from sklearn.datasets import load_digits

from bench.ray_cluster import ADDRESS, RayCluster
from support import engine_processes, layer, sequential, wait_until

SECOND = (2, "--memory=16000000", "--num-gpus=1")
WITH_AUC = "loss='categorical_crossentropy', optimizer='Adam(lr=0.01)', metrics=['accuracy', 'AUC']"


@pytest.fixture(scope="module")
def cluster(server):
    with RayCluster(server) as running:
        running.start(1)
        running.start(*SECOND)
        yield running


@pytest.fixture(autouse=True)
def named(cluster, configure):
    configure(cluster=ADDRESS)


@pytest.fixture
def digits(db):
    """Stored in label order, with a small network as model 1."""
    found = load_digits()
    rows = sorted(zip(found.target.tolist(), found.data / 16, strict=True), key=lambda row: row[0])
    db.create("digits", "id integer, y integer, x real[]", [(n, *r) for n, r in enumerate(rows)])
    db.run("SELECT setseed(0); SELECT training_preprocessor_dl('digits', 'packed', 'y', 'x')")
    dense = layer("Dense", units=64, activation="relu")
    db.load(sequential([64], dense, layer("Dense", units=10, activation="softmax")))
    return db


def moved(db):
    """The segments, and the bytes of rows and of models, of the last statement on the cluster."""
    pattern = r"segments (.*): moved (\d+) bytes of rows, (\d+) of models"
    segments, rows, models = re.findall(pattern, "\n".join(db.messages))[-1]
    return segments, int(rows), int(models)


def search(db, name, source="packed", count=4, iterations=3):
    grid = {"loss": ["categorical_crossentropy"], "metrics": ["accuracy"]}
    grid["optimizer_params_list"] = [
        {"optimizer": ["Adam"], "lr": [0.01 + n / 1000 for n in range(count)]}
    ]
    db.run(
        "SELECT generate_model_configs('arch', %s, '{1}', %s, %s)",
        *(f"{name}_choices", str(grid), "{'batch_size': [32]}"),
    )
    db.run("SELECT setseed(0)")
    db.run(
        "SELECT madlib_keras_fit_multiple_model(%s, %s, %s, %s, false)",
        *(source, name, f"{name}_choices", iterations),
    )
    return db.array(f"SELECT training_metrics_final FROM {name}_info ORDER BY mst_key")


def test_devices_and_rules_name_the_segments(iris):
    assert iris.rows("SELECT * FROM keras.devices()") == [
        (number, socket.gethostname(), "cpu", "cores: 1") for number in (1, 2)
    ]
    iris.run("SELECT gpu_configuration('gpus', 'nvidia')")
    assert iris.records("gpus") == []
    assert iris.record("packed_summary")["distribution_rules"] == "all_segments"
    pack = "SELECT training_preprocessor_dl('iris', %s, 'y', 'x', distribution_rules => %s)"
    iris.run("CREATE TABLE first AS SELECT 1 AS dbid")
    for name, rules, recorded in (("a", "first", "{1}"), ("b", "gpu_segments", "{2}")):
        iris.run(pack, name, rules)
        assert iris.record(f"{name}_summary")["distribution_rules"] == recorded
    iris.fit(source="b")
    assert moved(iris)[0] == "2"
    fit = "SELECT madlib_keras_fit(%s, 'm', 'arch', 1, %s, NULL, 1, true)"
    iris.refuses(fit, "55000", "none on segment 1", values=["packed", WITH_AUC])
    iris.refuses(fit, "55000", "none on segment 2", values=["b", WITH_AUC])
    for at, (rows, words) in enumerate([("(1), (1)", "twice"), ("(3)", "no segment 3")]):
        iris.run(f"CREATE TABLE bad{at} (dbid) AS VALUES {rows}")
        iris.refuses(pack, "22023", words, values=["c", f"bad{at}"])
    iris.refuses(pack, "42P01", "nowhere", values=["c", "nowhere"])
    iris.refuses(pack, "42703", "dbid", values=["c", "iris"])


def test_a_data_parallel_fit_is_as_good_and_is_judged_exactly(digits, configure):
    spread = digits.fit("spread", WITH_AUC, iterations=12)
    assert moved(digits)[:2] == ("1, 2", 1797 * 74 * 4)  # once, however many epochs
    digits.run("SELECT madlib_keras_evaluate('spread', 'packed', 'remote_figures')")
    predict = "SELECT madlib_keras_predict('spread', 'digits', 'id', 'x', %s, 'prob')"
    digits.run(predict, "remote")
    assert moved(digits)[:2] == ("1, 2", 1797 * 64 * 4)
    digits.fit("spread", WITH_AUC, warm_start=True)
    assert not any("anew" in message for message in digits.messages)
    configure(cluster=None)
    alone = digits.fit("alone", WITH_AUC, iterations=12)
    assert spread["training_metrics_final"] > alone["training_metrics_final"] - 0.01
    configure(cluster=ADDRESS)
    digits.run("SELECT madlib_keras_evaluate('alone', 'packed', 'figures')")
    digits.run(predict.replace("spread", "alone"), "there")
    configure(cluster=None)
    digits.run("SELECT madlib_keras_evaluate('alone', 'packed', 'own_figures')")
    digits.run(predict.replace("spread", "alone"), "here")
    there, here = map(digits.record, ("figures", "own_figures"))
    assert there["loss"] == pytest.approx(here["loss"], 1e-4)
    assert there["all_metrics"] == pytest.approx(here["all_metrics"], 1e-5)
    np.testing.assert_allclose(*map(digits.probabilities, ("there", "here")), atol=1e-6)
    assert digits.record("remote_figures")["loss"] == pytest.approx(spread["training_loss_final"])


def test_named_models_train_tune_and_score_there(digits):
    options = {"task": "classification", "architecture": {"hidden": [64]}, "epochs": 15}
    alone = digits.train("alone", "digits", "y", **options)
    assert not any("segments" in message for message in digits.messages)
    spread = digits.train("m", "digits", "y", distribution_rules="all_segments", **options)
    assert moved(digits)[0] == "1, 2"
    assert spread["metrics"]["accuracy"] > alone["metrics"]["accuracy"] - 0.01
    digits.run("SELECT keras.predict_table('m', 'digits', 'here')")
    digits.run("SELECT keras.predict_table('m', 'digits', 'there', distribution_rules => '{1,2}')")
    assert moved(digits)[1] >= 1797 * 64 * 4
    here, there = (
        digits.array(f"SELECT confidence FROM {t} ORDER BY id") for t in ("here", "there")
    )
    np.testing.assert_allclose(here, there, atol=1e-5)
    options |= {"epochs": 3, "method": "hyperband", "space": {"batch_size": [16, 32, 64]}}
    results = [
        digits.train("t", "digits", "y", "tune", distribution_rules=rules, **options)["metrics"]
        for rules in (None, "no_segments")
    ]
    assert results[0] == pytest.approx(results[1], 1e-3)


def test_rows_past_the_servers_memory_go_there_unasked(shop, configure):
    configure(cache_memory="1 kB")
    result = shop.train_by_default("m", "customers", "churned", epochs=3)
    assert (moved(shop)[0], result["metrics"]["roc_auc"] > 0.7) == ("1, 2", True)


def test_models_hop_when_the_rows_do_not_fit_a_node(digits):
    digits.run("""CREATE TABLE big AS SELECT d.* FROM digits d, generate_series(1, 10);
        SELECT training_preprocessor_dl('big', 'big_packed', 'y', 'x')""")
    assert search(digits, "many", "big_packed", count=3, iterations=2).min() > 0.97
    _, rows, models = moved(digits)
    assert rows == 17970 * 74 * 4  # each node got only its half
    assert models > 3 * 2 * 2 * 2 * 3 * 4810 * 4


def test_cancel_ends_the_remote_work(iris, admin, cluster, server):
    with ThreadPoolExecutor() as pool:
        fitting = pool.submit(iris.fit, iterations=10**6)
        wait_until(lambda: any("iteration 2 " in message for message in iris.messages), 120)
        assert len(cluster.processes("Agent")) == 2
        admin.run("SELECT pg_cancel_backend(%s)", iris.pid)
        with pytest.raises(psycopg.errors.QueryCanceled):
            fitting.result(2)
    wait_until(lambda: not cluster.processes("Agent") + engine_processes(server, "cluster"), 10)


def test_a_cluster_that_is_absent_or_foreign_is_a_quick_error(iris, admin, cluster, configure):
    fit = f"SELECT madlib_keras_fit('packed', 'm', 'arch', 1, $${WITH_AUC}$$, NULL, 1)"
    token = cluster.token_file.read_text()
    try:
        cluster.token_file.write_text("another")
        began = time.monotonic()
        iris.refuses(fit, "08001", "cannot join")
    finally:
        cluster.token_file.write_text(token)
    configure(cluster="127.0.0.1:1")
    iris.refuses(fit, "08001", "cannot reach the cluster at 127.0.0.1:1")
    assert time.monotonic() - began < 20
    admin.refuses("SELECT keras.configure('cluster', 'ray://head')", "22023")


@pytest.mark.parametrize("work", ["search", "fit"])
def test_the_loss_of_a_node_changes_no_result(digits, cluster, work):
    def run(name):
        if work == "search":
            return search(digits, name, count=6, iterations=40)
        digits.run("SELECT setseed(0)")
        return digits.fit(name, iterations=10)["training_loss_final"]

    expected = run("whole")
    digits.messages.clear()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run, "hurt")
        wait_until(lambda: any("iteration 2 " in message for message in digits.messages), 120)
        cluster.kill(2)
        try:
            np.testing.assert_allclose(running.result(180), expected, 1e-4)
        finally:
            cluster.start(*SECOND)
