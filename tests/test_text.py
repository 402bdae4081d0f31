"""Prose in text columns."""

import numpy as np
import pytest

from examples import data
from pgkeras.tabular.words import different_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don't  STOP,\u00a0don't", ["don't", "stop", ","]),
        ("Straße ＡＢＣ 3.5", ["strasse", "abc", "3.5"]),  # noqa: RUF001
        ("很好看", ["很", "好", "看", "很好", "好看"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        (None, []),
    ],
)
def test_words_of_any_script(text, words):
    assert different_words(text) == words


def test_reviews_are_learned_and_scored_alike_everywhere(db):
    data.create(
        db.connection,
        "t",
        "review text UNIQUE, liked boolean",
        dict(data.reviews("rotten_tomatoes")).items(),
    )
    result = db.train_by_default("m", "t", "liked", test_source="SELECT * FROM t LIMIT 300")
    assert result["metrics"]["accuracy"] > 0.72
    assert (db.encoders("m")["review"], db.summary("m")["runtime"]) == ("text", "backend")
    figures = dict(db.rows("SELECT * FROM keras.evaluate('m', 'SELECT * FROM t LIMIT 300')"))
    assert figures["log_loss"] == pytest.approx(result["metrics"]["test_log_loss"], abs=1e-5)
    batch = db.array("SELECT probability FROM keras.predict('m', 't') LIMIT 50")
    for given in ("t", "review"):
        one_by_one = db.array(f"SELECT keras.predict_proba('m', {given}) FROM t LIMIT 50")
        np.testing.assert_allclose(one_by_one, batch, atol=1e-5)
    good, bad = (
        db.value("SELECT keras.predict_proba('m', %s::text)", x) for x in ("BEAUTIFUL!", "dull")
    )
    assert good > 0.7 > 0.3 > bad
    assert np.isfinite(db.value("SELECT keras.predict_proba('m', '{\"review\": null}')"))
    assert db.train_by_default("m", "t", "liked")["metrics"]["roc_auc"] > 0.8
    assert db.train("m", "t", "liked", epochs=1, promote="if_better")["version"] == 3


def test_prose_is_told_from_categories_beside_other_columns(db):
    random = np.random.default_rng(0)
    rows = [
        (
            "".join(random.choice(list("这部电影我们觉得非常"), 12)) + ("好看", "难看")[n % 2],
            f"size {n % 3} of the range",
            f"user{n}@example.com",
            n // 2 % 2,
            (n % 2) + 2 * (n // 2 % 2),
        )
        for n in range(600)
    ]
    data.create(db.connection, "t", "note text, size text, mail text, n integer, y real", rows)
    assert db.train_by_default("m", "t", "y")["metrics"]["r2"] > 0.95
    expected = {
        "note": "text",
        "size": "one_hot",
        "n": "number",
        "mail": "left out",
        "id": "left out",
    }
    assert db.encoders("m") == expected
    explained = db.rows(
        "SELECT feature, contribution FROM t, keras.explain_prediction('m', t) WHERE id = 4"
    )
    assert [name for name, _ in explained[:2]] in (["n", "note"], ["note", "n"])
    db.train("m", "t", "y", epochs=1, encoders={"note": "category", "size": "text"})
    assert (db.encoders("m")["note"], db.encoders("m")["size"]) == ("embedding", "text")
    db.refuses("""SELECT keras.train('m', 't', 'y', encoders => '{"n": "text"}')""", "42804")
