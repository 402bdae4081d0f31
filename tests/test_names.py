"""Users' text stays text, and our SQL does not depend on the caller's settings."""

from support import net


def whole_job(db, source, labels, features, suffix="", id_col="id"):
    packed, model, scores, guesses = (f"{name}{suffix}" for name in ("p", "m", "s", "g"))
    db.run(
        "SELECT madlib.training_preprocessor_dl(%s, %s, %s, %s)", source, packed, labels, features
    )
    db.run(
        "SELECT madlib.madlib_keras_fit(%s, %s, 'arch', 1, 'optimizer=sgd, loss=mse', '', 1)",
        packed,
        model,
    )
    db.run("SELECT madlib.madlib_keras_evaluate(%s, %s, %s)", model, packed, scores)
    db.run(
        "SELECT madlib.madlib_keras_predict(%s, %s, %s, %s, %s)",
        model,
        source,
        id_col,
        features,
        guesses,
    )


def test_d19_quoted_names_work_everywhere(iris):
    iris.run(
        """CREATE VIEW "Iris; --ü" AS
        SELECT id "the ""id"" no.", x "X, y", y || '''' "Art's" FROM iris"""
    )
    whole_job(iris, '"Iris; --ü"', '"Art\'s"', '"X, y"', id_col='"the ""id"" no."')
    assert [name for name, _ in iris.columns("p")][:3] == ["X, y", "Art's", "X, y_shape"]
    assert iris.columns("g")[0] == ('the "id" no.', "integer")
    assert iris.value("SELECT min(class_value) FROM g") == "setosa'"


def test_d19_expressions_work_however_long(iris):
    features = "ARRAY[x[1] * 1.0000000, x[2] * 1.0000000, x[3] * 1.0000000, x[4] * 1.0000000]"
    whole_job(iris, "IRIS", "upper(Y)", features)
    assert iris.record("m_summary")["independent_varname"] == [features]
    assert iris.record("m_summary")["upper(Y)_class_values"][0] == "SETOSA"


def test_companions_go_inside_the_quotes_and_beside_their_table(iris):
    iris.run("""SELECT training_preprocessor_dl('iris', 'pg_temp."P.1"', 'y', 'x')""")
    iris.run(
        """SELECT madlib_keras_fit('"P.1"', '"M?"', 'arch', 1, 'optimizer=sgd, loss=mse', '', 1)"""
    )
    assert iris.record('pg_temp."P.1_summary"')["output_table"] == 'pg_temp."P.1"'
    assert iris.record('"M?_summary"')["model"] == '"M?"'


def test_d19_the_architecture_table_follows_sql_naming(db):
    schema = db.value("SELECT current_schema()")
    db.load(net([4], 3), table=f"{schema}.Nets")
    assert db.tables() == {"nets"}


def test_a_list_item_cannot_hold_a_second_statement(iris):
    call = "SELECT training_preprocessor_dl('iris', 'p', 'y) FROM iris; DROP TABLE iris; --', 'x')"
    iris.refuses(call, "22023", "invalid list")


def test_objects_ahead_of_pg_catalog_are_not_used(iris):
    iris.run("""
        CREATE FUNCTION trap(int, int) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RAISE ''trap''; END';
        CREATE FUNCTION trap(bigint, bigint) RETURNS bool RETURN trap(0, 0);
        CREATE FUNCTION trap(int[], int[]) RETURNS bool RETURN trap(0, 0);
        CREATE OPERATOR = (LEFTARG = int, RIGHTARG = int, FUNCTION = trap);
        CREATE OPERATOR = (LEFTARG = bigint, RIGHTARG = bigint, FUNCTION = trap);
        CREATE OPERATOR = (LEFTARG = int[], RIGHTARG = int[], FUNCTION = trap);
        CREATE FUNCTION random() RETURNS int RETURN trap(0, 0)::int;
        CREATE FUNCTION unnest(text[]) RETURNS int RETURN trap(0, 0)::int;
        CREATE FUNCTION octet_length(bytea) RETURNS int RETURN trap(0, 0)::int;
        CREATE DOMAIN text AS int; CREATE DOMAIN bytea AS int;
        SELECT set_config('search_path', current_schema() || ', pg_catalog', false)
    """)
    whole_job(iris, "iris", "y", "x")
    iris.run("SELECT madlib.train_test_split('iris', 'parts', 0.5, NULL, 'y')")
    assert iris.value("SELECT count(*) FROM g") == 450


def test_settings_and_gd_are_as_before(iris, admin):
    settings = "SELECT array_agg(setting ORDER BY name) FROM pg_settings WHERE name !~ 'plpgsql'"
    before = admin.value(settings)
    whole_job(admin, "iris", "y", "x")
    assert admin.value(settings) == before
    admin.run("DO 'plpy.info(len(GD))' LANGUAGE plpython3u")
    assert admin.messages[-1] == "0"


def test_a_rollback_takes_every_output_with_it(iris):
    before = iris.tables()
    with iris.connection.transaction(force_rollback=True):
        whole_job(iris, "iris", "y", "x")
        iris.run("DROP TABLE p, iris")  # no cursor is left open on them
    assert iris.tables() == before
