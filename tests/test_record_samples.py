"""Public files in each format give the results that other readers give."""

from collections import Counter

import numpy as np
import pytest

from support import ROOT

SAMPLES = ROOT.parent / "shared" / "samples" / "formats"
pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the sample files are absent")


def decode(db, name, **options):
    kinds = {"recordio": "application/x-recordio-protobuf", "jsonlines": "application/jsonlines"}
    kind = name.partition("/")[0]
    content_type = options.pop("content_type", kinds.get(kind, f"text/{kind}"))
    return db.call("decode_records", (SAMPLES / name).read_bytes(), content_type, **options)


@pytest.mark.parametrize(
    ("name", "options", "shape", "total", "label_total"),
    [
        ("recordio/dense_int32.pb", {}, (5, 5), 5, 1),
        ("recordio/sparse_int32.pb", {}, (5, 5), 5, 1),
        ("recordio/single_feature_label.pb", {}, (1, 1), 0, 0),
        ("recordio/dense_as_sparse.pbr", {}, (3, 3), 9, 3),
        ("recordio/diagonal.pbr", {}, (3, 3), 3, 3),
        ("recordio/single_value_center.pbr", {}, (3, 3), 1, 3),
        ("recordio/single_value_top_left.pbr", {}, (3, 3), 1, 3),
        ("recordio/complete_records.pr", {}, (5, 3), 5, 15),
        ("recordio/split_records.pr", {}, (5, 3), 5, 15),
        ("recordio/nips_first30.pbr", {}, (30, 12419), 37994, None),
        ("libsvm/abalone.validation", {}, (626, 8), 2871.6335, 6232),
        ("libsvm/abalone.validation", {"index_base": 0}, (626, 9), 2871.6335, 6232),
        ("libsvm/heart_scale", {}, (270, 13), -666.4008603, -30),
        ("libsvm/train.libsvm", {}, (5, 4), 5, 4),
        ("libsvm/train.libsvm.weights", {}, (5, 4), 5, 4),
        ("libsvm/unlabelled.data", {"label_size": 0}, (1, 784), 72.0859375, None),
        ("libsvm/svmlight_classification.txt", {}, (4, 21), 12345678925.03456, 10),
        ("libsvm/svmlight_multilabel.txt", {"multi_label": True}, (4, 20), 53.3, None),
        ("libsvm/ranking_qid.txt", {}, (36, 136), 22.529126, 28),
        ("csv/train.csv", {}, (5, 5), 5, 1),
        ("csv/train.csv.weights", {"weights": True}, (5, 5), 5, 1),
        ("csv/iris_text_labels.csv", {}, (150, 4), 2078.7, None),
        (
            "csv/iris_unlabelled.csv",
            {"content_type": "text/csv;label_size=0"},
            (150, 4),
            2078.7,
            None,
        ),
        ("csv/multiclass.tsv", {}, (500, 28), -33.373, 1047),
    ],
)
def test_rows_columns_and_sums(db, name, options, shape, total, label_total):
    rows = decode(db, name, **options)
    features = np.array([row["features"] for row in rows])
    assert (features.shape, features.sum()) == (shape, pytest.approx(total, rel=1e-6))
    labels = [row["label"] for row in rows]
    assert labels == [None] * len(rows) if label_total is None else sum(labels) == label_total
    assert {row["weight"] for row in rows} == {0.2 if "weights" in name else None}


def test_cells_and_extras(db):
    def column(name, key, **options):
        return [row[key] for row in decode(db, name, **options)]

    split = column("recordio/split_records.pr", "features")
    assert split == [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 2, 0], [0, 0, 0]]
    assert column("recordio/single_value_center.pbr", "features")[1] == [0, 1, 0]
    words = column("recordio/nips_first30.pbr", "indices", sparse=True)
    assert (sum(map(len, words)), words[0][:4]) == (14607, [16, 18, 39, 42])
    sets = column("libsvm/svmlight_multilabel.txt", "labels", multi_label=True)
    assert sets == [[0, 1], [2], [], [1, 2]]
    assert set(column("libsvm/ranking_qid.txt", "qid")) == set(range(1, 10))
    assert sum(map(len, column("libsvm/ranking_qid.txt", "indices", sparse=True))) == 645
    species = Counter(column("csv/iris_text_labels.csv", "label_text"))
    assert species == dict.fromkeys(["setosa", "versicolor", "virginica"], 50)
    sales = column("jsonlines/sales.jsonl", "fields")
    assert (len(sales), sales[0]) == (1000, {"date": "2020-01-04", "sale": 283})
    assert (sum(row["sale"] for row in sales), len({row["date"] for row in sales})) == (492483, 7)


def test_another_charset(db):
    options = {"header": True, "as_fields": True}
    rows = decode(db, "csv/iso8859_5.csv", content_type="text/csv; charset=ISO-8859-5", **options)
    assert [row["fields"] for row in rows] == [
        {"col_1": 1, "col_2": 2, "col_3": "Д", "label": 1},
        {"col_1": 2, "col_2": 3, "col_3": "Д", "label": 0},
    ]
    payload = (SAMPLES / "csv/iso8859_5.csv").read_bytes()
    db.refuses_call("decode_records", [payload, "csv"], "22000", "line 2", "charset", **options)
