"""The prediction functions of named models."""

from pathlib import Path

import numpy as np
import psycopg
import pytest

from pgkeras.cli.server import PrivateServer
from support import Session, layer

ROW = """{"age": 40, "region": "west", "plan": "monthly", "signed_up": "2025-11-03",
    "monthly_fee": 79, "complaints": 4}"""
MEAN = "SELECT avg(keras.predict_proba('churn', c)) FROM customers c"


def test_every_kind_of_input(db):
    db.run(
        "CREATE TABLE t AS SELECT n % 7 AS a, n % 5 AS b, n % 7 - n % 5 AS y "
        "FROM generate_series(1, 500) n"
    )
    db.train("m", "t", "y")
    expected = db.value("SELECT keras.predict_value('m', t) FROM t WHERE a = 4 AND b = 1 LIMIT 1")
    assert expected == pytest.approx(3, abs=0.3)
    for given in (
        """'{"b": 1, "a": 4, "other": []}'""",
        """'{"A": "4", "B": true}'::varchar""",
        "jsonb_build_object('a', 4, 'b', 1)",
        "'[4, 1]'::json",
        "'{4, 1}'",
        "ARRAY[4, 1]",
        "ARRAY[[4.0], [1.0]]",
        "(SELECT r FROM (SELECT 1 AS b, 4.0 AS a) r)",
    ):
        assert db.value(f"SELECT keras.predict_value('m', {given})") == expected
    assert db.value("SELECT keras.predict_value(%s, %s)", "m", '{"a": 4, "b": 1}') == expected
    assert db.value("SELECT keras.predict_value(%s, %s)", "m", [4.0, 1.0]) == expected
    assert db.value("SELECT keras.predict_value('m', ARRAY[4, NULL])") == db.value(
        """SELECT keras.predict_value('m', '{"a": 4, "b": null}')"""
    )
    for null in ("NULL", "NULL::t", "NULL::real[]", "'null'::jsonb"):
        assert db.value(f"SELECT keras.predict_value('m', {null})") is None
    for given, sqlstate, words in [
        ("""'{"a": 1}'""", "42703", '"b"'),
        ("""'{"a": 1, "b": "many"}'""", "22P02", '"b"'),
        ("""'{"a": [1], "b": [2]}'""", "42804", '"a"'),
        ("ARRAY[1, 2, 3]", "22023", "3 values"),
        ("'{}'::real[]", "22023", "0 values"),
        ("'oops'", "22023", "JSON"),
        ("repeat('[', 100000)", "22023", "JSON"),
    ]:
        db.refuses(f"SELECT keras.predict_value('m', {given})", sqlstate, words)
    db.refuses("SELECT keras.predict_class('m', '[4, 1]')", "22023", "predict_value")


def test_classes_are_read_as_the_targets_type(churn):
    sql = "SELECT keras.predict_proba('churn', %s, %s)"
    positive = churn.value(sql, ROW, None)
    assert positive > 0.9
    assert [churn.value(sql, ROW, text) for text in ("true", "t", "YES")] == [positive] * 3
    assert churn.value(sql, ROW, "off") == pytest.approx(1 - positive)
    assert churn.value("SELECT keras.predict_class('churn', %s)", ROW) == "true"
    churn.refuses(sql, "22023", "perhaps", "false, true", values=(ROW, "perhaps"))
    churn.refuses("SELECT keras.predict_value('churn', %s)", "22023", "binary", values=[ROW])


def test_the_set_form(churn):
    rows = churn.rows("""
        SELECT class = keras.predict_class('churn', c), confidence >= 0.5,
            abs(probability - keras.predict_proba('churn', c)) < 1e-5, value, version, count(*)
        FROM keras.predict('churn', 'customers') JOIN customers c ON key = id::text
            GROUP BY 1, 2, 3, 4, 5
    """)
    assert rows == [(True, True, True, None, 1, 4000)]
    first = "SELECT key FROM keras.predict('churn', 'SELECT * FROM customers WHERE id = 9', %s)"
    assert churn.value(first, "id, id") == "(9,9)"
    assert churn.rows("SELECT * FROM keras.predict('churn', 'TABLE customers LIMIT 0')") == []
    churn.refuses("SELECT keras.predict('churn', 'SELECT 1 AS age LIMIT 0')", "42703", "region")
    churn.run("ALTER TABLE customers ALTER signed_up TYPE integer USING 1")
    churn.refuses("SELECT keras.predict('churn', 'customers')", "42804", "signed_up", "date")
    churn.refuses(MEAN, "42804", "signed_up", "date")


def test_a_cancel_stops_the_set_form(churn):
    churn.run("SET statement_timeout = 300")
    endless = "SELECT c.* FROM customers c, generate_series(1, 1000000)"
    with pytest.raises(psycopg.errors.QueryCanceled):
        churn.run("SELECT count(*) FROM keras.predict('churn', %s)", endless)
    assert 0 < churn.value(f"{MEAN} WHERE id = 1") < 1


def test_predict_table_keeps_types_and_values(churn):
    churn.run("""
        CREATE TYPE fate AS ENUM ('stays', 'le"aves');
        ALTER TABLE customers ALTER churned TYPE fate USING (enum_range(NULL::fate))[1 +
            churned::int],
            ADD big bigint, ADD ratio real, ADD tags text[], ADD seen timestamptz, ADD code char(3);
        UPDATE customers SET big = 9007199254740993, ratio = 1 / 3.0, tags = '{a, NULL}',
            seen = now(), code = 'a' WHERE id % 3 = 0;
        SET timezone = 'Asia/Kolkata'; SET datestyle = SQL; SET extra_float_digits = 0
    """)
    churn.train("churn", "customers", "churned", features=["complaints", "monthly_fee"])
    kept = "id, age, plan, monthly_fee, signed_up, big, ratio, tags, seen, code"
    assert (
        churn.value(f"SELECT keras.predict_table('churn', 'customers', 'out', '{{{kept}}}')")
        == 4000
    )
    assert churn.rows(f"SELECT {kept} FROM out EXCEPT SELECT {kept} FROM customers") == []
    types = dict(churn.columns("out"))
    assert (types["class"], types["big"], types["probability"]) == (
        "fate",
        "bigint",
        "double precision",
    )
    sql = (
        "SELECT bool_and(class::text = keras.predict_class('churn', o)) FROM (SELECT * "
        "FROM out JOIN (SELECT id, complaints FROM customers) c USING (id)) o"
    )
    assert churn.value(sql)
    churn.run("DROP TABLE out; DROP TYPE fate CASCADE")
    churn.run("SELECT keras.predict_table('churn', 'customers', 'out')")
    assert churn.columns("out")[:2] == [("id", "integer"), ("class", "text")]


def test_a_large_table_is_read_by_pages_with_the_same_result(churn):
    churn.run("""
        CREATE TABLE large AS SELECT c.*, n AS start FROM customers c, generate_series(1, 8) n;
        ALTER TABLE large SET (fillfactor = 10); INSERT INTO large SELECT c.*, n
            FROM customers c, generate_series(9, 19) n;
        DELETE FROM large WHERE id % 3 = 0 OR ctid BETWEEN '(60,0)' AND '(130,0)';
        UPDATE large SET churned = NULL WHERE id % 10 = 1
    """)
    assert churn.value("SELECT keras._reads_by_pages('large'::regclass, true)")
    assert churn.value("SELECT keras._shares('large'::regclass)") > 1
    found = []
    for source in ("large", "TABLE large"):
        keep = ["id", "age", "plan", "start"]
        churn.run("SELECT keras.predict_table('churn', %s, 'out', %s, 'replace')", source, keep)
        assert churn.value("SELECT count(*) FROM out") == churn.value("SELECT count(*) FROM large")
        rows = churn.rows("SELECT id, age, plan, start, probability FROM out ORDER BY id, start")
        found.append((rows, dict(churn.rows("SELECT * FROM keras.evaluate('churn', %s)", source))))
    assert [row[:4] for row in found[0][0]] == [row[:4] for row in found[1][0]]
    np.testing.assert_allclose(*([row[4] for row in rows] for rows, _ in found), atol=1e-6)
    assert found[0][1] == pytest.approx(found[1][1], abs=1e-4)


def test_predict_table_replaces_and_appends(churn):
    def write(source, if_exists, keep=None):
        sql = "SELECT keras.predict_table('churn', %s, 'out', %s, %s)"
        churn.run(sql, source, keep, if_exists)
        return churn.value("SELECT count(*) FROM out")

    assert write("TABLE customers LIMIT 0", "append") == 0
    assert write("TABLE customers LIMIT 10", "append") == 10
    churn.refuses("SELECT keras.predict_table('churn', 'customers', 'out')", "42P07", "out")
    churn.run("ALTER TABLE out ADD PRIMARY KEY (id); CREATE VIEW reader AS TABLE out")
    assert write("SELECT c.* FROM customers c JOIN out USING (id) WHERE id > 3", "replace") == 7
    replace = "SELECT keras.predict_table('churn', '{}', '{}', '{{age}}', 'replace')"
    churn.refuses(replace.format("customers", "out"), "2BP01", "cannot replace")
    churn.refuses(replace.format("customers", "customers"), "22023", "also the source")
    churn.run("DROP VIEW reader")
    assert write("customers", "replace", ["age"]) == 4000
    churn.refuses(
        "SELECT keras.predict_table('churn', 'SELECT *, 1 AS class "
        "FROM customers', 'x', '{class}')",
        "42701",
        "class",
    )


def test_views_triggers_and_read_only_transactions(churn):
    churn.run("""
        CREATE VIEW scored AS SELECT id, keras.predict_proba('churn', c) AS risk FROM customers c;
        CREATE TABLE new (LIKE customers, risk float8);
        CREATE FUNCTION score() RETURNS trigger LANGUAGE plpgsql AS $$
            BEGIN NEW.risk := keras.predict_proba('churn', NEW); RETURN NEW; END $$;
        CREATE TRIGGER score BEFORE INSERT ON new FOR EACH ROW EXECUTE FUNCTION score();
        INSERT INTO new TABLE customers LIMIT 5
    """)
    with churn.connection.transaction():
        churn.run("SET TRANSACTION READ ONLY")
        assert churn.value("SELECT count(*) FROM new NATURAL JOIN scored WHERE risk > 0") > 0
        churn.run("DECLARE part CURSOR FOR SELECT keras.predict('churn', 'customers'); FETCH part")
        assert churn.value("SELECT pg_current_xact_id_if_assigned()") is None


def test_jit_and_parallel_plans(connect, churn):
    expected = churn.value(MEAN)
    for settings in (
        "SET jit = on; SET jit_above_cost = 0; SET jit_inline_above_cost = 0",
        "SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0",
    ):
        fresh = connect()
        fresh.run(settings)
        assert fresh.value(MEAN) == pytest.approx(expected)
        fresh.run(f"CREATE TABLE copy AS {MEAN}; DROP TABLE copy")


def test_a_backend_loads_no_keras_and_starts_no_thread(connect, churn):
    fresh = connect()
    fresh.run(f"{MEAN} WHERE id = 1")
    assert len(list(Path(f"/proc/{fresh.pid}/task").iterdir())) == 1
    assert "tensorflow" not in Path(f"/proc/{fresh.pid}/maps").read_text()


def test_a_hot_standby_scores(server, churn):
    churn.train("big", "customers", "churned", architecture=NOT_FOR_ONNX, epochs=1)
    queries = [MEAN, "SELECT avg(probability) FROM keras.predict('big', 'customers')"]
    expected = [churn.value(sql) for sql in queries]
    with PrivateServer.temporary(copy_of=server) as standby:
        reader = Session(standby.dsn(user="analyst"), churn.value("SELECT current_schema()"))
        with reader.connection:
            assert reader.value("SELECT pg_is_in_recovery()")
            assert [reader.value(sql) for sql in queries] == pytest.approx(expected)


NOT_FOR_ONNX = layer(
    "Sequential",
    layers=[
        layer("Dense", units=8, activation="tanh", name="inner"),
        layer("Discretization", bin_boundaries=[0.0], output_mode="count"),
        layer("Dense", units=1, activation="sigmoid"),
    ],
)


@pytest.mark.parametrize(
    ("architecture", "runtime"),
    [
        (NOT_FOR_ONNX, "engine (Keras)"),
        ({"hidden": [2100, 2100]}, "engine (ONNX Runtime)"),
        ({"hidden": [8], "activation": "gelu", "batch_norm": True, "dropout": 0.1}, "backend"),
    ],
)
def test_every_runtime_gives_the_answers_of_keras(shop, architecture, runtime):
    held = "TABLE customers LIMIT 50"
    shop.train(
        "m",
        held,
        "churned",
        architecture=architecture,
        epochs=1,
        learning_rate=1e-4,
        validation_source=held,
    )
    assert shop.summary("m")["runtime"] == runtime
    scores, truth = shop.array(f"SELECT keras.predict_proba('m', c), churned FROM ({held}) c").T
    batch = shop.array("SELECT probability FROM keras.predict('m', %s)", held)
    np.testing.assert_allclose(scores, batch, atol=1e-5)
    by_keras = shop.value("SELECT validation_loss FROM keras.history WHERE model = 'm'")
    assert -np.log(np.where(truth, scores, 1 - scores)).mean() == pytest.approx(by_keras, abs=1e-5)


def test_a_layers_output(churn):
    hidden = churn.value("SELECT keras.predict_array('churn', %s, 'hidden_1')", ROW)
    assert len(hidden) == 16
    assert min(hidden) == 0 < max(hidden)
    last = churn.value("SELECT keras.predict_array('churn', %s, 'output')", ROW)
    assert last == pytest.approx(churn.value("SELECT keras.predict_array('churn', %s)", ROW))
    churn.refuses("SELECT keras.predict_array('churn', %s, 'x')", "42704", "hidden_1", values=[ROW])
