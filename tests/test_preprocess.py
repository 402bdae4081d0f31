import numpy as np
import pytest


def pack(db, labels, kind, more=""):
    db.create("source", f"x real[], y {kind}", [([at], y) for at, y in enumerate(labels)])
    db.run(f"SELECT training_preprocessor_dl('source', 'packed', 'y', 'x'{more})")
    return db.record("packed_summary")


def labels_in_source_order(db, dtype="<i2", table="packed"):
    return db.unpacked("y", table, dtype)[db.unpacked("x", table)[:, 0].argsort()]


def test_tables_have_madlibs_layout(iris):
    assert iris.columns("packed") == [
        ("x", "bytea"),
        ("y", "bytea"),
        ("x_shape", "integer[]"),
        ("y_shape", "integer[]"),
        ("buffer_id", "integer"),
    ]
    assert list(iris.record("packed_summary").items()) == [
        ("source_table", "iris"),
        ("output_table", "packed"),
        ("dependent_varname", ["y"]),
        ("independent_varname", ["x"]),
        ("dependent_vartype", ["text"]),
        ("y_class_values", ["setosa", "versicolor", "virginica"]),
        ("buffer_size", 38),
        ("normalizing_const", 8),
        ("num_classes", [3]),
        ("distribution_rules", "all_segments"),
        ("__internal_gpu_config__", "all_segments"),
    ]


@pytest.mark.parametrize(
    ("rows", "wanted", "sizes"),
    [(17, 5, [5, 5, 5, 2]), (52, 10, [9, 9, 9, 9, 9, 7]), (3, 1, [1, 1, 1]), (3, 99, [3])],
)
def test_buffers_are_evened_out(db, rows, wanted, sizes):
    assert pack(db, [1] * rows, "int", f", {wanted}")["buffer_size"] == sizes[0]
    assert db.rows("SELECT buffer_id, x_shape[1] FROM packed ORDER BY 1") == list(enumerate(sizes))


@pytest.mark.parametrize("kind", ["smallint", "integer", "bigint", "real", "float8", "numeric"])
def test_features_of_any_numeric_type_and_rank_are_scaled(db, kind):
    x = np.arange(24).reshape(2, 2, 3, 2)
    db.create("source", f"x {kind}[], y int", [(row, 1) for row in x])
    db.run("SELECT training_preprocessor_dl('source', 'packed', 'y', 'x', NULL, 255)")
    packed = db.unpacked("x")
    expected = x.astype("f") * np.float32(1 / 255)
    np.testing.assert_array_equal(packed[packed[:, 0, 0, 0].argsort()], expected)


def test_arrays_with_other_bounds_or_a_spent_null_bitmap_are_read(db):
    db.run("CREATE DOMAIN pair AS real[]; CREATE TABLE source (x pair, y int)")
    db.run("INSERT INTO source VALUES ('{1,NULL}', 1), ('[0:1]={3,4}', 1), ('{5,6}', 1)")
    db.run("UPDATE source SET x[2] = 2 WHERE x[1] = 1")
    db.run("SELECT training_preprocessor_dl('source', 'packed', 'y', 'x')")
    assert sorted(db.unpacked("x").tolist()) == [[1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize(
    ("kind", "labels", "classes"),
    [
        ("text", ["a", "a b", None, "B", "it's"], [None, "B", "a b", "a", "it's"]),
        ("integer", [10, 9, -1, 9], [-1, 9, 10]),
        ("boolean", [True, False, None], [None, False, True]),
        ("float8", [4.2, 4.0, 4.2, 4.0, 4.0], [4.0, 4.2]),
        ("char(3)", ["bb", "a"], ["a", "bb"]),
        ("varchar(9)", ["NULL", "", '"{,}\\'], ["", "NULL", '"{,}\\']),
    ],
)
def test_scalar_labels_become_ordered_classes(db, kind, labels, classes):
    assert pack(db, labels, kind)["y_class_values"] == classes
    one_hot = np.eye(len(classes))[[classes.index(label) for label in labels]]
    np.testing.assert_array_equal(labels_in_source_order(db), one_hot)


def test_equal_numbers_are_one_class_however_they_are_written(db):
    assert pack(db, ["1.0", "1.00", "2"], "numeric")["num_classes"] == [2]


def test_enum_labels_keep_their_type_and_order(db):
    db.run("CREATE TYPE size AS ENUM ('small', 'large')")
    assert pack(db, ["large", "small"], "size")["y_class_values"] == "{small,large}"
    assert ("y_class_values", "size[]") in db.columns("packed_summary")


def test_num_classes_pads_the_classes(db):
    summary = pack(db, ["b", None, "a"], "text", ", num_classes => '{5}'")
    assert summary["y_class_values"] == [None, "a", "b", None, None]
    np.testing.assert_array_equal(labels_in_source_order(db), np.eye(5)[[2, 0, 1]])


def test_whole_array_labels_are_int16(db):
    summary = pack(db, [[0, 1], [1, 0]], "float8[]")
    assert (summary["y_class_values"], summary["num_classes"]) == (None, [])
    assert labels_in_source_order(db).tolist() == [[0, 1], [1, 0]]


@pytest.mark.parametrize("labels", [[[1], [0.25]], [[1], [40000]]])
def test_d7_other_array_labels_keep_their_values(db, labels):
    pack(db, labels, "real[]")
    assert labels_in_source_order(db, "<f4").tolist() == labels


def test_d7_a_measurement_does_not_become_classes(db):
    db.run("CREATE TABLE s AS SELECT ARRAY[g] x, g / 7.0 y FROM generate_series(1, 50) g")
    db.refuses("SELECT training_preprocessor_dl('s', 'p', 'y', 'x')", "22023", "ARRAY[y]")


def test_d8_each_label_has_its_own_entries(db):
    db.run(
        "CREATE TABLE s AS SELECT ARRAY[g] x, g % 3 a, '{{1,0},{0,1}}'::int[] b "
        "FROM generate_series(1, 6) g"
    )
    db.run("SELECT training_preprocessor_dl('s', 'p', 'b, a', 'x')")
    summary = db.record("p_summary")
    assert (summary["num_classes"], summary["dependent_vartype"]) == (
        [2, 3],
        ["integer[]", "integer"],
    )
    assert db.rows("SELECT b_shape, a_shape FROM p") == [([6, 2, 2], [6, 3])]


@pytest.mark.parametrize(
    ("value", "sqlstate", "fault"),
    [
        ("NULL", "22004", "is NULL"),
        ("'{1,2,NULL,4}'", "22004", "holds a NULL"),
        ("'{1,2,NaN,4}'", "22000", "NaN"),
        ("'{1,2,Infinity,4}'", "22000", "infinity"),
        ("'{1,2,3}'", "22000", "shape [3], not [4]"),
        ("'{{1,2},{3,4}}'", "22000", "shape [2, 2]"),
        ("'{}'", "22000", "empty"),
    ],
)
def test_d8_a_bad_feature_names_its_column_and_row(iris, value, sqlstate, fault):
    iris.run(f"UPDATE iris SET x = {value} WHERE id = 77")
    call = "SELECT training_preprocessor_dl('iris', 'p', 'y', 'x')"
    iris.refuses(call, sqlstate, '"x"', fault, "id = 77")


def test_a_row_without_a_key_is_named_by_ctid_or_number(db):
    db.create("s", "x real[], y int", [([1], 1), (None, 1)])
    db.run("CREATE VIEW v AS SELECT * FROM s")
    db.refuses("SELECT training_preprocessor_dl('s', 'p', 'y', 'x')", "22004", "ctid = (0,2)")
    db.refuses("SELECT training_preprocessor_dl('v', 'p', 'y', 'x')", "22004", "row 2 of")


@pytest.mark.parametrize("buffer_size", ["NULL", 7, 20000])
def test_many_blocks_are_shuffled_with_every_row_kept_once(db, buffer_size):
    db.run(
        "CREATE TABLE s AS SELECT array_fill(g, '{256}') x, g % 7 y "
        "FROM generate_series(0, 19999) g"
    )
    db.run(f"SELECT training_preprocessor_dl('s', 'packed', 'y', 'x', {buffer_size})")
    x, y = db.unpacked("x"), db.unpacked("y", dtype="<i2")
    assert (x == x[:, :1]).all()
    assert sorted(x[:, 0]) == list(range(20000))
    np.testing.assert_array_equal(y.argmax(axis=1), x[:, 0] % 7)
    assert abs(np.corrcoef(x[:, 0], np.arange(20000))[0, 1]) < 0.05
    if buffer_size == "NULL":
        assert db.value("SELECT max(length(x)) FROM packed") <= 2**20


def test_setseed_repeats_the_shuffle(iris):
    for name, seed in (("same", 0.1), ("other", 0.2)):
        iris.run(f"SELECT setseed({seed})")
        iris.run(f"SELECT training_preprocessor_dl('iris', '{name}', 'y', 'x', 40, 8)")
    assert (iris.unpacked("x", "same") == iris.unpacked("x")).all()
    assert (iris.unpacked("x", "other") != iris.unpacked("x")).any()


def test_validation_follows_training_and_keeps_scan_order(db):
    pack(db, [1, 2, 3], "integer", ", NULL, 2, '{4}'")
    db.create("other", "features real[], label bigint", [([8], 3), ([6], 1)])
    db.run("SELECT validation_preprocessor_dl('other', 'v', 'label', 'features', 'packed')")
    summary = db.record("v_summary")
    assert (summary["label_class_values"], summary["num_classes"]) == ([1, 2, 3, None], [4])
    assert db.unpacked("features", "v").tolist() == [[4], [3]]
    assert db.unpacked("label", "v", "<i2").tolist() == [[0, 0, 1, 0], [1, 0, 0, 0]]


def test_distribution_rules_are_ignored(iris):
    iris.run(
        "SELECT training_preprocessor_dl('iris', 'p', 'y', 'x', distribution_rules => 'nowhere')"
    )
    assert iris.record("p_summary")["distribution_rules"] == "all_segments"
