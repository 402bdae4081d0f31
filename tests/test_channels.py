"""Training on record sets, principal components, and keras.invoke."""

import csv
import io
import json

import numpy as np
import pytest
from sklearn.decomposition import PCA, TruncatedSVD

from bench.scripts.sagemaker_sdk import sdk
from support import SMALL, iris_rows

TRAIN = """SELECT * FROM keras.{function}('m', channels => ARRAY[{}], architecture => '{small}',
    epochs => 30, learning_rate => 0.03, seed => 1 {more})"""


def train(db, *channels, more="", function="train"):
    return db.record(f"({statement(*channels, more=more, function=function)}) result")


def statement(*channels, more="", function="train"):
    return TRAIN.format(", ".join(channels), small=SMALL, more=more, function=function)


def stored(path, text, channel="train", content_type="libsvm"):
    path.write_text(text)
    return f"keras.record_set('{path}', '{content_type}', '{channel}')"


def invoke(db, model, payload, content_type, *accept, **options):
    payload = payload.encode() if isinstance(payload, str) else payload
    return db.call("invoke", model, payload, content_type, *accept, **options)[0]["invoke"]


def scores(db, *request, key="score"):
    return [result[key] for result in json.loads(invoke(db, *request))["predictions"]]


@pytest.fixture
def flowers(db):
    db.create("iris", "id integer PRIMARY KEY, x real[], y text", iris_rows())
    return db


@pytest.mark.parametrize("kind", ["pbr", "csv"])
def test_three_channels_and_tags(flowers, bucket, kind):
    label = "y" if kind == "csv" else "length(y)"
    channels = [
        f"""keras.export_records('SELECT {label} AS label, x FROM iris WHERE id % 5 {which}',
            '{bucket.uri}', '{kind}', shards => 2, channel => '{channel}')"""
        for channel, which in (("test", "= 0"), ("train", "> 1"), ("validation", "= 1"))
    ]
    tags = {"ExperimentName": "flowers", "RunName": "first"}
    result = train(
        flowers, *channels, more=f", task => 'classification', tags => '{json.dumps(tags)}'"
    )
    assert (result["task"], result["training_rows"]) == ("multiclass", 90)
    version = flowers.record("keras.versions WHERE model = 'm'")
    assert (version["tags"], version["validation_rows"]) == (tags, 30)
    test = f"SELECT {label} AS label, x AS features FROM iris WHERE id % 5 = 0"
    for metric, value in flowers.rows("SELECT * FROM keras.evaluate('m', %s)", test):
        assert result["metrics"][f"test_{metric}"] == pytest.approx(value, abs=1e-5)
    assert result["metrics"]["test_accuracy"] > 0.9


def test_libsvm_channels_share_a_base_and_a_width_with_later_requests(db, folder):
    text = "".join(f"{n % 2}:{1 + n % 3} 1:{n % 2} 2:{n}\n" for n in range(60))
    channels = stored(folder / "a", text), stored(folder / "b", "0 0:1\n1 1:1 3:1", "validation")
    result = train(
        db, *channels, function="tune", more=", trials => 1, space => '{\"batch_size\": 16}'"
    )
    assert result["task"] == "binary"
    assert db.summary("m")["option weight_column"] == "weight"
    expected = db.value("SELECT keras.predict_proba('m', '{0, 1, 0, 0}'::real[])")
    assert expected > 0.9
    assert scores(db, "m", "1:1\n7 1:1", "text/libsvm; index_base=1") == pytest.approx(
        [expected] * 2
    )
    db.refuses_call("invoke", ["m", b"1:1\n4:1", "libsvm"], "22000", "line 2", "0 to 3")
    db.run(f"SELECT keras.train('m', channels => ARRAY[{channels[0]}], warm_start => true)")
    assert scores(db, "m", "0:0 1:1", "libsvm")[0] > 0.9


def test_channels_that_do_not_fit(db, folder):
    good = stored(folder / "a", "1,2\n0,3", content_type="csv")
    for channels, state, words in (
        ([good.replace("train", "test")], "22023", "must provide train channel"),
        ([good, good], "22023", "repeated"),
        ([good, good.replace("train", "other")], "22023", "unknown"),
        ([good, stored(folder / "b", "1,2,3", "test", "csv")], "22000", "2 features"),
        ([good, stored(folder / "c", "", "test", "csv")], "22000", "empty"),
        ([good.replace("csv", "csv;label_size=0")], "22000", "no labels"),
        (["keras.record_set('/etc/hostname', 'csv')"], "42501", "permission"),
    ):
        db.refuses(statement(*channels), state, words)
    db.refuses(statement(good, more=", source => 't'"), "22023", "together")


@pytest.mark.parametrize("mode", ["regular", "randomized"])
@pytest.mark.parametrize("subtract_mean", [True, False])
def test_pca_is_scikit_learns(db, folder, mode, subtract_mean):
    random = np.random.default_rng(0)
    x = (
        random.normal(size=(2000, 80)) * 0.8 ** np.arange(80) @ random.normal(size=(80, 80)) + 5
    ).astype("f")
    db.create("t", "id integer, features real[]", enumerate(x))
    db.run(f"""SELECT keras.train('m', channels => ARRAY[keras.export_records('t', '{folder}')],
        task => 'pca', components => 4, subtract_mean => {subtract_mean},
        algorithm_mode => '{mode}')""")
    reference = (PCA(4, svd_solver="full") if subtract_mean else TruncatedSVD(4, n_iter=20)).fit(
        x.astype(float)
    )
    found = db.array("SELECT keras.predict_array('m', features) FROM t ORDER BY id")
    np.testing.assert_allclose(found, reference.transform(x.astype(float)), atol=1e-3)
    figures = dict(db.rows("SELECT * FROM keras.evaluate('m')"))
    if subtract_mean:
        assert list(figures.values())[1:] == pytest.approx(
            reference.explained_variance_ratio_, 1e-4
        )
    answer = scores(db, "m", ",".join(map(str, x[0])), "csv", key="projection")
    assert answer == [pytest.approx(found[0], abs=1e-4)]


def test_pca_of_columns_and_its_refusals(shop):
    result = shop.record("keras.train('m', 'customers', task => 'pca', components => 2)")
    assert (result["task"], result["training_rows"]) == (
        "pca",
        shop.value("SELECT count(*) FROM customers"),
    )
    assert shop.value(
        "SELECT bool_and(cardinality(keras.predict_array('m', c)) = 2) FROM customers c"
    )
    shop.refuses("SELECT keras.evaluate('m', 'customers')", "0A000", "no target")
    for options, words in (
        ("task => 'pca'", "needs components"),
        ("task => 'pca', components => 500", "at most"),
        ("'churned', task => 'pca', components => 1", "target does not apply"),
        ("'churned', components => 1", "task => 'pca'"),
        ("warm_start => true", "cannot start warm"),
    ):
        shop.refuses(f"SELECT keras.train('m', 'customers', {options})", "22023", words)


@pytest.mark.parametrize(
    "kind", ["csv", "libsvm", "pbr", "pbr; sparse=true", "json", "jsonl", "parquet"]
)
def test_every_request_format_gives_the_models_answers(flowers, kind):
    flowers.train("m", "iris", "y")
    payload = flowers.value("SELECT keras.encode_records('SELECT x FROM iris', %s)", kind)
    expected = flowers.array("SELECT keras.predict_array('m', x) FROM iris")
    np.testing.assert_allclose(scores(flowers, "m", payload, kind), expected, atol=1e-5)


def test_every_response_format(flowers):
    flowers.train("m", "iris", "y", epochs=40)
    request = "m", "5.1,3.5,1.4,0.2\n,,,\n6.7,3,5.6,2.4\n", "text/csv"
    results = json.loads(invoke(flowers, *request))["predictions"]
    assert [result["predicted_label"] for result in results[::2]] == ["setosa", "virginica"]
    assert (
        list(map(json.loads, invoke(flowers, *request, "application/jsonlines").splitlines()))
        == results
    )
    chosen = ["predicted_label", "probabilities", "probability", "labels"]
    table = list(
        csv.reader(invoke(flowers, *request, "text/csv", outputs=chosen).decode().splitlines())
    )
    assert (table[0][0], json.loads(table[0][1])) == ("setosa", results[0]["score"])
    assert (float(table[0][2]), json.loads(table[0][3])[2]) == (results[0]["score"][0], "virginica")
    records = sdk.read_records(
        io.BytesIO(invoke(flowers, *request, "application/x-recordio-protobuf"))
    )
    assert [r.label["predicted_label"].float32_tensor.values[0] for r in records[::2]] == [0, 2]
    assert records[0].label["score"].float32_tensor.values[:] == pytest.approx(results[0]["score"])
    assert not records[0].features
    assert invoke(flowers, "m", "", "csv") == b'{"predictions":[]}'
    flowers.refuses_call("invoke", ["m", b"1,2,3", "csv"], "22000", "3 features, not 4")
    flowers.refuses_call("invoke", ["m", b"", "csv", "libsvm"], "0A000", "application/json")
    flowers.refuses_call("invoke", ["m", b"", "csv"], "22023", "probabilities", outputs=["x"])


def test_requests_with_texts_and_dates(churn, guest):
    names = [name for name, kind in churn.encoders("churn").items() if kind != "left out"]
    expected = churn.array("SELECT keras.predict_proba('churn', c) FROM customers c")
    for kind, order in (("csv", 1), ("csv; header=true", -1), ("jsonl", -1), ("parquet", -1)):
        (row,) = churn.call("encode_records", "customers", kind, features=names[::order])
        found = scores(churn, "churn", row["encode_records"], kind)
        np.testing.assert_allclose(found, expected, atol=1e-5)
    assert set(scores(churn, "churn", row["encode_records"], kind, key="predicted_label")) == {0, 1}
    churn.train("age", "customers", "age", features=["id"])
    assert scores(churn, "age", "7", "csv") == [
        pytest.approx(churn.value("SELECT keras.predict_value('age', '[7]')"))
    ]
    guest.refuses_call("invoke", ["churn", b"", "csv"], "42501")
