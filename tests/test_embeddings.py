"""A layer's output, and autoencoders."""

import keras
import numpy as np
import pytest


def test_a_layers_output_is_keras_own_in_rows_and_in_tables(churn, tmp_path):
    churn.run("SELECT keras.predict_table('churn', 'customers', 'out', layer => 'embedding')")
    assert [name for name, _ in churn.columns("out")][-2:] == ["embedding", "version"]
    table = churn.array("SELECT embedding::real[] FROM out ORDER BY id")
    rows = churn.array(
        "SELECT keras.predict_array('churn', c, 'hidden_1') FROM customers c ORDER BY id"
    )
    np.testing.assert_allclose(table, rows, atol=1e-5)
    (path := tmp_path / "m.keras").write_bytes(churn.value("SELECT keras.export_model('churn')"))
    expected = np.ravel(keras.saving.load_model(path).layers[-1](table))
    np.testing.assert_allclose(
        churn.array("SELECT probability FROM out ORDER BY id"), expected, atol=1e-5
    )
    churn.refuses("SELECT keras.predict_table('churn', 'customers', 'x', layer => 'no')", "42704")


def test_embeddings_are_ready_for_a_pgvector_index(churn, admin):
    if not admin.rows("SELECT FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("this server has no pgvector")
    admin.run("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
    churn.run("SELECT keras.predict_table('churn', 'customers', 'out', layer => 'embedding')")
    churn.run("CREATE INDEX ON out USING hnsw (embedding public.vector_l2_ops)")
    nearest = """SELECT id FROM out
        ORDER BY embedding OPERATOR(public.<->) (SELECT embedding FROM out WHERE id = 7) LIMIT 1"""
    assert churn.value(nearest) == 7


def test_an_autoencoder_finds_rows_that_break_the_pattern(db):
    db.run("""SELECT setseed(0); CREATE TABLE t AS
        SELECT id, a, b, a + b AS c, a * b AS d, CASE WHEN a > 0.5 THEN 'hi' ELSE 'lo' END AS kind
        FROM (SELECT id, random() a, random() b FROM generate_series(1, 3000) id) g;
        UPDATE t SET c = 2 - c, d = 0.9 WHERE id IN (SELECT id FROM t WHERE c < 0.3 LIMIT 5)""")
    result = db.train_by_default("m", "t", None, task="autoencoder", components=2, epochs=40)
    assert (result["task"], list(result["metrics"])) == ("autoencoder", ["reconstruction_error"])
    db.run("SELECT keras.predict_table('m', 't', 'out')")
    worst = db.array("SELECT d FROM t JOIN out USING (id) ORDER BY value DESC LIMIT 5")
    assert worst.tolist() == [0.9] * 5
    scores, vectors = (
        db.array(f"SELECT keras.predict_{x}('m', t) FROM t ORDER BY id") for x in ("value", "array")
    )
    np.testing.assert_allclose(
        db.array("SELECT embedding::real[] FROM out ORDER BY id"), vectors, atol=1e-4
    )
    assert vectors.shape == (3000, 2)
    assert db.value("SELECT value FROM keras.evaluate('m', 't')") == pytest.approx(
        scores.mean(), 1e-4
    )
    db.refuses("SELECT keras.train('m', 't', 'a', task => 'autoencoder')", "22023", "target")
    db.refuses("SELECT keras.confusion_matrix('m', 't')", "22023")
