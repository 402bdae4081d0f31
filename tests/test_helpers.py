"""The architecture table, GPU lists, bytea helpers and help forms."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psycopg
import pytest

from support import ROOT

WITH_HELP = [
    "training_preprocessor_dl",
    "validation_preprocessor_dl",
    "load_keras_model",
    "delete_keras_model",
    "madlib_keras_fit",
    "madlib_keras_evaluate",
    "madlib_keras_predict",
    "madlib_keras_predict_byom",
    "train_test_split",
]


def test_architectures_are_stored_unchecked_and_deleted(db):
    db.run("""SELECT load_keras_model('arch', '{"a":  1}', 'dummy weights', 'n', 'it''s')""")
    db.run("SELECT * FROM load_keras_model('arch', '[]')")
    assert db.messages[-1] == "added model_id 2 to table 'arch'"
    db.run("SELECT delete_keras_model('arch', 2)")
    assert db.rows(
        "SELECT model_id, model_arch::text, model_weights, name, description FROM arch"
    ) == [(1, '{"a":  1}', b"dummy weights", "n", "it's")]
    db.run("SELECT delete_keras_model('arch', 1)")
    assert db.tables() == set()


def test_hidden_rows_keep_the_table_from_being_dropped(db, admin):
    db.run("SELECT load_keras_model('arch', '{}') FROM generate_series(1, 2)")
    db.run("ALTER TABLE arch ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    db.run("CREATE POLICY one ON arch USING (model_id = 1); SELECT delete_keras_model('arch', 1)")
    assert admin.rows("SELECT model_id FROM arch") == [(2,)]


def test_d19_concurrent_loads_get_their_own_ids(connect, db):
    def load(session):
        session.run("SELECT load_keras_model('arch', '{}'), pg_sleep(0.05)")

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(load, [connect() for _ in range(6)]))
    assert db.value("SELECT array_agg(model_id ORDER BY model_id) FROM arch") == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(("source", "lister"), [("NULL", "tensorflow"), ("'NVIDIA'", "nvidia")])
def test_gpu_configuration_lists_each_gpu(db, source, lister):
    db.run(f"SELECT gpu_configuration('gpus', {source})")
    assert db.columns("gpus") == [("hostname", "text"), ("gpu_descr", "text")]
    assert db.rows("TABLE gpus") == [
        ("localhost", gpu) for gpu in db.value(f"SELECT gpu_info_{lister}()")
    ]


@pytest.mark.parametrize(("kind", "dtype"), [("real", "<f4"), ("smallint", "<i2")])
@pytest.mark.parametrize("shape", [(0,), (1,), (3, 5), (2, 3, 4), (100_000,)])
def test_arrays_go_to_bytes_and_back(db, kind, dtype, shape):
    values = (np.random.default_rng(0).normal(size=shape) * 100).astype(dtype)
    for function in ("convert_array_to_bytea", "array_to_bytea"):
        assert db.value(f"SELECT {function}(%s::{kind}[])", values.tolist()) == values.tobytes()
    back = db.value(f"SELECT convert_bytea_to_{kind}_array(%s)", values.tobytes())
    np.testing.assert_array_equal(np.array(back, dtype), values.ravel())


def test_conversions_refuse_what_has_no_raw_form(db):
    db.refuses("SELECT convert_bytea_to_real_array('abcde')", "22023", "5 bytes")
    db.refuses("SELECT array_to_bytea(ARRAY[1, NULL])", "22004", "NULL")
    db.refuses("SELECT array_to_bytea(ARRAY['a'])", "42804", "fixed width")
    assert db.value("SELECT convert_bytea_to_real_array(NULL)") is None


@pytest.mark.parametrize("function", WITH_HELP)
def test_help_forms(db, function):
    overview, usage = db.value(f"SELECT {function}()"), db.value(f"SELECT {function}('usage')")
    assert f"{function}('usage')" in overview
    assert db.rows(f"SELECT {function}(NULL), {function}('')") == [(overview, overview)]
    assert db.rows(f"SELECT {function}('HELP'), {function}('?')") == [(usage, usage)]
    assert "_table " in usage
    assert f"{function}()" in db.value(f"SELECT {function}('what')")


def test_gpu_configuration_has_help(db):
    assert "gpu_descr" in db.value("SELECT gpu_configuration()")


def test_every_function_has_a_comment(db):
    assert (
        db.rows(r"""
        SELECT proname FROM pg_proc WHERE pronamespace::regnamespace::text IN ('keras', 'madlib')
        AND obj_description(oid, 'pg_proc') IS NULL
    """)
        == []
    )


@pytest.mark.parametrize(
    "call",
    [
        "keras.train('m', 'nowhere', 'y')",
        "keras.predict_class('none', '{}')",
        "keras.predict('none', 'nowhere')",
        "keras.evaluate('none')",
        "keras.decode_records('', 'no such type')",
        "madlib_keras_evaluate('none', 'nowhere', 'out')",
    ],
)
def test_errors_have_no_traceback(db, call):
    with pytest.raises(psycopg.Error) as caught:
        db.run(f"SELECT * FROM {call}")
    assert caught.value.diag.message_hint
    assert "Python" not in caught.value.diag.context


def test_the_reference_names_every_function_and_view(db):
    names = db.rows(r"""
        SELECT proname FROM pg_proc WHERE pronamespace = 'keras'::regnamespace
        UNION SELECT viewname FROM pg_views WHERE schemaname = 'keras'""")
    text = (ROOT / "docs/sql-reference.md").read_text()
    assert [name for (name,) in names if name[0] != "_" and f"`{name}`" not in text] == []
