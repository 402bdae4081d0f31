import numpy as np
import pytest

from support import layer, sequential

SCORES = {1: [0.125, 0.5, 0.375], 2: [0.25, 0.25, 0.5]}


@pytest.fixture
def echo(db):
    """A model whose output is its input."""
    db.load(sequential([3], layer("Dense", units=3, use_bias=False)), np.eye(3))
    db.create("t", "id int, x real[]", SCORES.items())
    return db


def byom(db, more):
    db.run(f"SELECT madlib_keras_predict_byom('arch', 1, 't', 'id', 'x', 'out'{more})")
    return db.rows("SELECT * FROM out")


@pytest.mark.parametrize(
    ("pred_type", "kept"),
    [
        ("", ["11", "12", "10", "22", "20", "21"]),
        (", NULL", ["11", "12", "10", "22", "20", "21"]),
        (", 2", ["11", "12", "22", "20"]),
        (", 9", ["11", "12", "10", "22", "20", "21"]),
        (", 0.25", ["11", "12", "22"]),
        (", 0.5", []),
    ],
)
def test_d15_pred_type_selects_the_classes(echo, pred_type, kept):
    rows = byom(echo, pred_type)
    assert [f"{row[0]}{row[2]}" for row in rows] == kept
    assert all(prob == SCORES[key][int(value)] for key, _, value, prob, _ in rows)
    assert [row[4] for row in rows if row[0] == 1] == [1, 2, 3][: sum(k[0] == "1" for k in kept)]


def test_response_has_no_rank(echo):
    rows = byom(echo, ", 'response', NULL, ARRAY[ARRAY['a', 'b', 'c']], 2")
    assert rows == [(1, "dependent_var", "b", 0.25), (2, "dependent_var", "c", 0.25)]


def test_d9_null_is_a_class_and_padding_is_not(echo):
    rows = byom(echo, ", class_values => ARRAY[ARRAY[NULL, 'it''s', NULL]]")
    assert [row[2:] for row in rows[:2]] == [("it's", 0.5, 1), (None, 0.125, 2)]
    assert len(rows) == 4


def test_d9_rows_that_share_an_id_are_ranked_apart(echo):
    echo.run("UPDATE t SET id = NULL")
    assert [row[4] for row in byom(echo, "")] == [1, 2, 3, 1, 2, 3]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("bigint", "2^40"),
        ("numeric(5,2)", "1.5"),
        ("float8", "0.1::float8 + 0.2"),
        ("varchar(4)", "'a b'"),
        ("timestamptz", "now()"),
    ],
)
def test_the_id_keeps_its_type_and_value(echo, kind, value):
    echo.run(f"ALTER TABLE t ALTER id TYPE {kind} USING {value}; SET extra_float_digits = -3")
    byom(echo, ", 'response'")
    assert echo.columns("out")[0] == echo.columns("t")[0]
    assert echo.value("SELECT count(*) FROM out WHERE id IN (SELECT id FROM t)") == 2


def test_a_trained_model_predicts_its_classes(trained):
    trained.run("DROP TABLE arch; CREATE VIEW v AS SELECT id, x features FROM iris")
    trained.run("SELECT madlib_keras_predict('model', 'v', 'id', 'features', 'out', 1)")
    assert trained.columns("out") == [
        ("id", "integer"),
        ("class_name", "text"),
        ("class_value", "text"),
        ("prob", "double precision"),
        ("rank", "integer"),
    ]
    accuracy = trained.value(
        "SELECT avg((class_value = y)::int)::real FROM out JOIN iris USING (id)"
    )
    assert accuracy == pytest.approx(trained.record("model_summary")["training_metrics_final"])


@pytest.mark.parametrize(
    ("kind", "values", "shown"),
    [
        ("float8[]", "'{4,4.5,5}'", {"4.0", "4.5", "5.0"}),
        ("boolean[]", "'{NULL,f,t}'", {None, "false", "true"}),
        ("text[]", "'{NULL}'", {"0", "1", "2"}),
        ("text[]", "NULL", {"0", "1", "2"}),
    ],
)
def test_class_values_are_read_afresh(trained, kind, values, shown):
    trained.run(
        f"ALTER TABLE model_summary ALTER y_class_values TYPE {kind} USING {values}::{kind}"
    )
    trained.run("SELECT madlib_keras_predict('model', 'iris', 'id', 'x', 'out')")
    assert {value for (value,) in trained.rows("SELECT class_value FROM out")} == shown


def test_ids_stay_with_their_rows_across_chunks(echo):
    echo.run("TRUNCATE t; INSERT INTO t SELECT g, ARRAY[g, 0, 0] FROM generate_series(1, 30000) g")
    assert all(key == prob for key, _, _, prob in byom(echo, ", 'response'"))
    assert echo.value("SELECT count(DISTINCT id) FROM out") == 30000


def test_a_late_bad_row_is_named_and_leaves_nothing(echo):
    echo.run(
        "INSERT INTO t SELECT g, ARRAY[nullif(g, 29000), 0, 0] FROM generate_series(3, 30000) g"
    )
    call = "SELECT madlib_keras_predict_byom('arch', 1, 't', 'id', 'x', 'out')"
    echo.refuses(call, "22004", '"x"', "id = 29000")


def test_v55_many_classes_are_no_limit(echo):
    echo.run("DROP TABLE arch")
    echo.load(sequential([3], layer("Dense", units=2000, use_bias=False)), np.ones(6000))
    assert len(byom(echo, "")) == 4000


def test_mst_key_picks_one_of_several_models(trained):
    trained.run("""
        CREATE TABLE many AS SELECT 7 mst_key, model_weights, model_arch FROM model
            UNION ALL SELECT 1, NULL, NULL;
        CREATE TABLE many_info AS
            SELECT 7 mst_key, model_id, compile_params, metrics_type FROM model_summary;
        CREATE TABLE many_summary AS TABLE model_summary;
        ALTER TABLE many_summary DROP model_id, DROP compile_params, DROP metrics_type
    """)
    trained.run("SELECT madlib_keras_evaluate('many', 'packed', 'scores', NULL, 7)")
    assert (
        trained.record("scores")["loss"] == trained.record("model_summary")["training_loss_final"]
    )
    call = "SELECT madlib_keras_predict('many', 'iris', 'id', 'x', 'out'"
    trained.refuses(f"{call})", "22023", "mst_key is missing")  # V46
    trained.refuses(f"{call}, mst_key => 1)", "42704", "many_info", "mst_key 1")  # V47
