"""task => 'forecast'."""

import datetime as dt

import numpy as np
import pytest

from examples import data

SALES = """SELECT setseed(0); CREATE TABLE t AS
    SELECT shop, day::date, promo,
        size * (10 + 3 * (extract(isodow FROM day) > 5)::int + 5 * promo::int + random()) AS y
    FROM (SELECT shop, size, day, random() < 0.2 AS promo
        FROM (VALUES ('a', 1), ('b', 1000), (NULL, 5)) s(shop, size),
            generate_series(timestamp '2024-01-01', '2025-06-30', '1 day') day) g
    ORDER BY random()"""


def train(db, source="t", **options):
    options = {"task": "forecast", "time_column": "day", "horizon": 7, "seed": 1} | options
    return db.call("train", "m", source, "y", **options)[0]


def test_a_real_series_beats_seasonal_naive_with_fitting_intervals(db):
    data.create(db.connection, "t", "day date, y real", data.co2())
    result = train(db, "SELECT * FROM t WHERE id <= 1800", horizon=26)
    assert (result["task"], db.summary("m")["option frequency"]) == ("forecast", "1 week")
    assert any("59 steps of 1 week have no value" in message for message in db.messages)
    later = dict(db.rows("SELECT * FROM keras.evaluate('m', 't')"))
    assert later["mae"] < 0.5 * later["seasonal_naive_mae"]
    assert later["coverage_90"] == pytest.approx(0.9, abs=0.1)
    y = db.array("SELECT y FROM t ORDER BY day")
    naive = np.mean(
        [abs(y[at : at + 26] - y[at - 52 : at - 26]) for at in range(1800, len(y) - 25)]
    )
    assert later["seasonal_naive_mae"] == pytest.approx(naive, 1e-4)
    assert dict(
        db.rows("SELECT * FROM keras.evaluate('m', 'SELECT * FROM t WHERE id <= 1800')")
    ) == pytest.approx(result["metrics"], abs=1e-3)
    wide, narrow = (db.call("forecast", "m", "t", level=level) for level in (0.99, 0.5))
    assert [row["ts"].date() for row in wide[:2]] == [dt.date(2002, 1, 5), dt.date(2002, 1, 12)]
    assert all(
        w["lower"] < n["lower"] < n["value"] < n["upper"] < w["upper"]
        for w, n in zip(wide, narrow, strict=True)
    )


def test_several_series_with_an_input_that_is_known_ahead(db):
    db.run(SALES)
    db.run("""CREATE VIEW v AS
        SELECT shop, day, promo, CASE WHEN day < '2025-06-24' THEN y END AS y FROM t""")
    figures = train(db, "v", series_columns=["shop"], features=["promo"])["metrics"]
    assert figures["mae"] < 0.4 * figures["seasonal_naive_mae"]
    joined = db.array("""SELECT value / y FROM keras.forecast('m', 'v')
        JOIN t ON day = ts AND shop IS NOT DISTINCT FROM series""")
    np.testing.assert_allclose(joined, np.ones(21), atol=0.15)
    new = "SELECT 'new' AS shop, day, promo, y FROM v WHERE shop = 'a' AND day > '2025-06-20'"
    assert [row["series"] for row in db.call("forecast", "m", new, 2)] == ["new"] * 2
    db.refuses_call("forecast", ["m", "t"], "22000", "2025-07-01", "promo")
    db.refuses_call("forecast", ["m", "v", 8], "22023", "horizon")
    db.refuses("SELECT keras.predict_value('m', t) FROM t", "0A000", "keras.forecast")


@pytest.mark.parametrize(
    ("time", "frequency"),
    [
        ("timestamptz '2024-03-20' + g * interval '1 hour'", "1 hour"),
        ("timestamp '2024-03-20' + g * interval '15 min'", "15 minutes"),
        ("timestamptz '2024-01-01' + g * interval '1 day'", "1 day"),
        ("date '2024-01-01' + g / 5 * 7 + g % 5", "1 workday"),
        ("date '1990-01-15' + g * interval '1 month'", "1 month"),
        ("date '1990-01-01' + g * interval '3 months' - interval '1 day'", "3 months"),
        ("make_date(1700 + g, 1, 1)", "12 months"),
    ],
)
def test_the_frequency_is_inferred_and_continued(db, time, frequency):
    db.run("SET timezone = 'Europe/Berlin'")
    db.run(f"CREATE TABLE t AS SELECT g, {time} AS day, sin(g) AS y FROM generate_series(0, 309) g")
    train(db, source := "SELECT * FROM t WHERE g < 307 AND g <> 100", horizon=3, epochs=1)
    assert db.summary("m")["option frequency"] == frequency
    sql = "SELECT value - y FROM keras.forecast('m', %s) JOIN t ON ts = day"
    np.testing.assert_allclose(db.array(sql, source), np.zeros(3), atol=0.1)


@pytest.mark.parametrize(
    ("source", "options", "state", "words"),
    [
        ("t", {"series_columns": None}, "22000", "several rows for 2024-01-01"),
        (
            "SELECT shop, day + (day = '2024-05-05')::int * interval '3 h' AS day, y FROM t",
            {},
            "22000",
            "2024-05-05 03:00:00",
        ),
        (
            "SELECT shop, coalesce(nullif(day, '2024-01-01'), '1900-01-01') AS day, y FROM t",
            {},
            "22000",
            "after 1900-01-01",
        ),
        ("SELECT shop, nullif(day, '2024-01-01') AS day, y FROM t", {}, "22000", "NULL"),
        ("SELECT shop, day, NULL::real AS y FROM t", {}, "22000", "no value"),
        ("SELECT * FROM t WHERE day < '2024-01-15'", {}, "22000", "too short"),
        ("t", {"time_column": "y"}, "42804", "make_date"),
        ("t", {"horizon": None}, "22023", "needs horizon"),
        ("t", {"loss": "mae"}, "22023", "does not apply"),
    ],
)
def test_what_is_wrong_with_a_history_is_named(db, source, options, state, words):
    db.run(SALES)
    options = {
        "task": "forecast",
        "time_column": "day",
        "horizon": 7,
        "series_columns": ["shop"],
    } | options
    db.refuses_call("train", ["m", source, "y"], state, words, **options)
