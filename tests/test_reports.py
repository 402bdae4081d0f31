"""Evaluation and explanation, held to scikit-learn's figures."""

import numpy as np
import pytest
from sklearn import metrics


def figures(db, source="customers"):
    return dict(db.rows("SELECT * FROM keras.evaluate('m', %s)", source))


def class_figures(truth, predicted, average):
    return {
        name: getattr(metrics, f"{name}_score")(truth, predicted, average=average, zero_division=0)
        for name in ("precision", "recall", "f1")
    }


def test_binary(shop):
    shop.train("m", "customers", "churned", features=["complaints", "plan"])  # so with ties
    sql = (
        "SELECT churned, probability FROM keras.predict('m', 'customers'), customers "
        "WHERE key = id::text"
    )
    truth, scores = shop.array(sql).T
    assert figures(shop) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, scores > 0.5),
            "roc_auc": metrics.roc_auc_score(truth, scores),
            "log_loss": metrics.log_loss(truth, scores),
            **class_figures(truth, scores > 0.5, "binary"),
        }
    )
    fpr, tpr, thresholds = metrics.roc_curve(truth, scores, drop_intermediate=False)
    curve = shop.array("""SELECT threshold, false_positive_rate, true_positive_rate
        FROM keras.roc_curve('m', 'customers') WHERE class = 'true'""")
    np.testing.assert_allclose(curve.T, [thresholds, fpr, tpr])
    assert figures(shop, "SELECT * FROM customers WHERE churned")["roc_auc"] is None
    for function in ("evaluate", "confusion_matrix", "roc_curve", "feature_importance"):
        assert shop.rows(f"SELECT * FROM keras.{function}('m', 'TABLE customers LIMIT 0')") == []


def test_multiclass(shop):
    shop.train("m", "customers", "complaints", task="multiclass")
    scores = shop.array("SELECT keras.predict_array('m', c) FROM customers c")
    truth, predicted = shop.array("SELECT complaints FROM customers"), scores.argmax(axis=1)
    scores /= scores.sum(axis=1, keepdims=True)
    assert figures(shop) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, predicted),
            "roc_auc": metrics.roc_auc_score(truth, scores, multi_class="ovr"),
            "log_loss": metrics.log_loss(truth, scores),
            **class_figures(truth, predicted, "macro"),
        },
        abs=1e-5,
    )
    counts = shop.array(
        "SELECT count FROM keras.confusion_matrix('m', 'customers') ORDER BY actual, predicted"
    )
    np.testing.assert_array_equal(counts, metrics.confusion_matrix(truth, predicted).ravel())
    shop.run("UPDATE customers SET complaints = 99")
    assert figures(shop)["accuracy"] == 0
    sql = "SELECT sum(count) FROM keras.confusion_matrix('m', 'customers') WHERE actual = '99'"
    assert shop.value(sql) == 4000


def test_multilabel(shop):
    source = "SELECT complaints, monthly_fee, ARRAY[churned, plan = 'yearly'] AS y FROM customers"
    shop.train("m", source, "y")
    truth, scores = (
        shop.array(f"SELECT {x} FROM ({source}) c") for x in ("y", "keras.predict_array('m', c)")
    )
    assert figures(shop, source) == pytest.approx(
        {
            "accuracy": 1 - metrics.hamming_loss(truth, scores > 0.5),
            "roc_auc": metrics.roc_auc_score(truth, scores),
            "log_loss": metrics.log_loss(truth.ravel(), scores.ravel()),
            **class_figures(truth, scores > 0.5, "macro"),
        },
        abs=1e-5,
    )


def test_regression(shop):
    shop.train("m", "customers", "age")
    truth, values = shop.array(
        "SELECT age, keras.predict_value('m', c) FROM customers c WHERE age > 0"
    ).T
    assert figures(shop) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(truth, values),
            "mae": metrics.mean_absolute_error(truth, values),
            "r2": metrics.r2_score(truth, values),
        },
        abs=1e-5,
    )
    shop.refuses("SELECT keras.confusion_matrix('m', 'customers')", "22023", "regression")
    shop.refuses("SELECT keras.roc_curve('m', 'customers')", "22023", "regression")


def test_importance_and_explanation_find_the_columns_that_matter(db):
    db.run("""CREATE TABLE t AS SELECT *, 3 * a + 10 * (kind = 'rare')::int AS y FROM (
        SELECT n % 11 AS a, random() AS noise, CASE WHEN n % 4 = 0 THEN 'rare' ELSE 'usual' END
            AS kind
        FROM generate_series(1, 2000) n) s""")
    db.train("m", "t", "y")
    rows = db.rows("SELECT feature, importance, rank FROM keras.feature_importance('m', 't')")
    assert [(name, rank) for name, _, rank in rows] == [("a", 1), ("kind", 2), ("noise", 3)]
    assert [gain for _, gain, _ in rows] == pytest.approx([13.4, 6.1, 0], abs=0.6)

    row = '{"a": 0, "noise": null, "kind": "rare"}'
    rows = db.rows("SELECT * FROM keras.explain_prediction('m', %s)", row)
    assert [row[:2] for row in rows] == [("a", "0"), ("kind", "rare"), ("noise", None)]
    assert [row[2] for row in rows] == pytest.approx([-15, 10, 0], abs=0.6)
    baseline, prediction = rows[0][3:5]
    assert prediction == pytest.approx(
        db.value("SELECT keras.predict_value('m', %s)", row), abs=1e-4
    )
    assert sum(row[2] for row in rows) == pytest.approx(prediction - baseline, abs=1e-4)
