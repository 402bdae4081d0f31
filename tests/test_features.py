"""Encoders: every type trains, and every way of scoring it gives one answer."""

import json
import re

import keras
import numpy as np
import onnxruntime
import pytest

from support import ROOT

TYPES = {
    "small": ("n % 7::smallint", "smallint", "number"),
    "big": ("4000000000000 + n % 13", "bigint", "number"),
    "single": ("1000 + random()", "real", "number"),
    "exact": ("round(random()::numeric, 3)", "numeric(5, 3)", "number"),
    "wild": ("exp(8 * random() ^ 20)", "double precision", "skewed"),
    "odd": ("('{1, 2, NaN, Infinity}'::float8[])[1 + n % 4]", "double precision", "number"),
    "cash": ("(n % 50 * 100.25)::money", "money", "number"),
    "flag": ("n % 3 = 0", "boolean", "boolean"),
    "word": ('(\'{a, "b c", Ünï, ""}\'::text[])[1 + n % 4]', "text", "one_hot"),
    "padded": ("n % 3", "char(4)", "one_hot"),
    "many": ("'k' || n % 100", "varchar(9)", "embedding"),
    "mood": ("(enum_range(NULL::mood))[1 + n % 2]", "mood", "one_hot"),
    "owner": ("md5((n % 5)::text)::uuid", "uuid", "one_hot"),
    "shop_id": ("n % 4", "integer", "one_hot"),
    "day": ("date '2020-01-01' + n", "date", "datetime"),
    "local": ("timestamp '2020-01-01' + n * interval '7:13:01.5'", "timestamp", "datetime"),
    "instant": ("timestamptz '2020-01-01Z' + n * interval '5:07'", "timestamptz", "datetime"),
    "clock": ("time '0:00' + n * interval '17 min'", "time", "datetime"),
    "zoned": ("timetz '0:00+02' + n * interval '19 min'", "timetz", "datetime"),
    "span": ("n % 9 * interval '1 mon -2 days 3:00'", "interval", "number"),
    "pair": ("ARRAY[random(), nullif(n % 3, 0)]", "numeric[]", "number"),
    "grid": ("ARRAY[[n % 2, 1], [n % 5, 3]]", "integer[]", "number"),
    "Größe in m": ("n % 6", "size", "number"),
    "constant": ("1", "integer", "number"),
    "empty": ("NULL", "real", "number"),
}
SCALAR = "SELECT keras.predict_value('m', {}) FROM t ORDER BY id"
BATCH = "SELECT value FROM keras.predict('m', 't') ORDER BY key::int"


@pytest.fixture
def every_type(db):
    columns = ", ".join(
        f'(CASE WHEN n % 29 <> {at} THEN {value} END)::{kind} AS "{name}"'
        for at, (name, (value, kind, _)) in enumerate(TYPES.items())
    )
    db.run(f"""
        CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE DOMAIN size AS integer; SELECT setseed(0);
        CREATE TABLE t AS SELECT n AS id, {columns}, n % 7 + random() AS y
        FROM generate_series(1, 600) n
    """)
    db.train_by_default("m", "t", "y", epochs=3)
    return db


def test_every_type_scores_alike_in_every_form_and_setting(every_type, tmp_path):
    db = every_type
    assert db.encoders("m") == {name: kind for name, (*_, kind) in TYPES.items()} | {
        "id": "left out"
    }
    expected = db.array(BATCH)
    assert expected.std() > 0.5
    check_exports(db, expected, tmp_path)
    for settings in (
        "SELECT",
        "SET timezone = 'Asia/Kolkata'; SET datestyle = 'SQL, DMY'; SET extra_float_digits = -3",
        "SET intervalstyle = sql_standard; SET extra_float_digits = 1",
    ):
        db.run(settings)
        db.run("SELECT keras.predict_table('m', 't', 'out', if_exists => 'replace')")
        db.run(f"CREATE TEMPORARY TABLE by_row AS {SCALAR.format('t')}")
        db.run(f"CREATE TEMPORARY TABLE by_batch AS {BATCH}; SET extra_float_digits = 1")
        for sql in (
            "TABLE by_row",
            "TABLE by_batch",
            SCALAR.format("to_jsonb(t)"),
            "SELECT value FROM out ORDER BY id",
        ):
            np.testing.assert_allclose(db.array(sql), expected, atol=1e-5, rtol=0)
        db.run("DROP TABLE by_row, by_batch")


def check_exports(db, expected, folder):
    """Plain Keras and ONNX Runtime agree, through the code of the manual."""
    code = {}
    page = (ROOT / "docs" / "import-export.md").read_text()
    exec(re.search(r"```python export\n(.*?)```", page, re.DOTALL)[1], code)
    export = "SELECT keras.export_model('m', %s)"
    encoders = json.loads(db.value(export, "encoders"))
    forms = {"text": "{}::text", "money": "{}::numeric"}
    forms |= dict.fromkeys(["moment", "time", "interval"], "date_part('epoch', {})")
    columns = [feature["column"] for feature in encoders["features"]]
    selected = [forms.get(column["form"], "{}").format(f'"{column["name"]}"') for column in columns]
    rows = db.rows(f"SELECT {', '.join(selected)} FROM t ORDER BY id")
    names = [column["name"] for column in columns]
    x = code["encode"]([dict(zip(names, row, strict=True)) for row in rows], encoders)
    (folder / "m.keras").write_bytes(db.value(export, "keras"))
    for outputs in (
        keras.saving.load_model(folder / "m.keras").predict(x, verbose=0),
        onnxruntime.InferenceSession(db.value(export, "onnx")).run(None, {"input_0": x})[0],
    ):
        np.testing.assert_allclose(code["decode"](outputs, encoders)[:, 0], expected, atol=1e-5)


def test_unseen_and_extreme_values_score(churn):
    sql = """SELECT keras.predict_proba('churn', r) FROM (SELECT %s::float8 AS age, %s AS region,
        NULL AS plan, %s::date AS signed_up, NULL::int AS monthly_fee, '3' AS complaints) r"""
    assert churn.value(sql, None, "mars", None) == churn.value(sql, "NaN", "venus", "infinity")
    assert 0 <= churn.value(sql, 1e300, None, "0044-03-15 BC") <= 1


def test_columns_that_identify_a_row_are_left_out_unless_asked_for(db):
    db.run("""
        CREATE TABLE shops (code integer PRIMARY KEY); INSERT INTO shops VALUES (0), (1), (2);
        CREATE TABLE t (k integer PRIMARY KEY, s bigint GENERATED ALWAYS AS IDENTITY, u text UNIQUE,
            mail text, token uuid, running integer, grams integer, shop integer REFERENCES shops,
            notes jsonb, y boolean);
        INSERT INTO t (k, u, mail, token, running, grams, shop, y)
        SELECT n, n, n || '@x', gen_random_uuid(), n, n * n, n % 3, random() < 0.5
        FROM generate_series(1, 200) n
    """)
    db.train("m", "t", "y", epochs=1)
    used = {name: kind for name, kind in db.encoders("m").items() if kind != "left out"}
    assert used == {"grams": "number", "shop": "one_hot"}
    db.train("m", "t", "y", epochs=1, features=["k", "MAIL"])
    assert db.encoders("m") == {"k": "number", "mail": "embedding"}


def test_encoders_override_the_guess(shop):
    wanted = {"complaints": "one_hot", "age": "raw", "id": "skewed", "region": "embedding"}
    wanted |= {"fee": "number", "since": "datetime"}
    source = "SELECT *, monthly_fee::text AS fee, signed_up::text AS since FROM customers"
    shop.train("m", source, "churned", encoders=wanted | {"complaints": "category"}, epochs=2)
    assert shop.encoders("m").items() >= wanted.items()
    np.testing.assert_allclose(
        shop.array(f"SELECT keras.predict_proba('m', c) FROM ({source}) c"),
        shop.array("SELECT probability FROM keras.predict('m', %s)", source),
        atol=1e-5,
    )


def test_a_column_that_gives_the_target_away_draws_a_warning(shop):
    def warned(target, *columns):
        shop.messages.clear()
        shop.train("m", f"SELECT *, {', '.join(columns)} FROM customers", target, epochs=1)
        return {text.split('"')[1] for text in shop.messages if "away" in text}

    assert warned(
        "churned",
        "CASE WHEN churned THEN signed_up END AS left_on",
        "churned::text || region AS status",
        "churned::int + 3 * random() AS hint",
    ) == {"left_on", "status"}
    assert warned("monthly_fee", "ln(monthly_fee) AS log_fee") == {"log_fee"}


def test_arrays_need_one_shape(iris):
    iris.train("m", "iris", "y", epochs=1)
    iris.run("UPDATE iris SET x = '{1, 2}' WHERE id = 70")
    iris.refuses("SELECT keras.train('m', 'iris', 'y')", "22000", "[2]", "id = 70")
    iris.refuses("SELECT keras.predict('m', 'iris')", "22000", "[2]", "id = 70")
    iris.refuses("SELECT keras.predict_class('m', i) FROM iris i", "22000", "[2]", '"x"')


@pytest.mark.parametrize("kind", ["vector", "halfvec", "sparsevec"])
def test_pgvector(iris, admin, kind):
    if not admin.rows("SELECT FROM pg_available_extensions WHERE name = 'vector'"):
        pytest.skip("this server lacks pgvector")
    admin.run("CREATE EXTENSION IF NOT EXISTS vector SCHEMA public")
    iris.run(f"""CREATE TABLE t AS
        SELECT id, CASE WHEN id > 0 THEN x::public.vector::public.{kind} END AS v, y FROM iris""")
    assert iris.train("m", "t", "y", epochs=40)["metrics"]["accuracy"] > 0.8
    np.testing.assert_allclose(
        iris.array("SELECT (SELECT max(p) FROM unnest(keras.predict_array('m', t)) p) FROM t"),
        iris.array("SELECT confidence FROM keras.predict('m', 't')"),
        atol=1e-5,
    )
