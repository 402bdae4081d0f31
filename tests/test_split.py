import pytest


def sizes(db, arguments, group="0"):
    db.run(f"SELECT train_test_split('iris', 'out', {arguments})")
    counts = "count(*) FILTER (WHERE split = 1), count(*) FILTER (WHERE split = 0)"
    return db.rows(f"SELECT {counts} FROM out GROUP BY {group} || ''")


@pytest.mark.parametrize(
    ("proportions", "expected"),
    [("0.8", (120, 30)), ("0.7, 0.3", (105, 45)), ("0.33, 0.1", (50, 15))],
)
def test_sizes_follow_the_proportions(iris, proportions, expected):
    assert sizes(iris, proportions) == [expected]
    assert iris.value("SELECT count(DISTINCT id) FROM out") == sum(expected)
    assert [name for name, _ in iris.columns("out")] == ["id", "x", "y", "split"]


def test_d21_groups_round_up_and_null_is_one(iris):
    iris.run("UPDATE iris SET y = NULL WHERE y = 'setosa'; ALTER TABLE iris ADD doc json")
    assert sizes(iris, "0.41, 0.1, 'y', 'id, doc, y'", "y") == [(20, 6)] * 3
    assert [name for name, _ in iris.columns("out")] == ["y", "id", "doc", "split"]


def test_d21_with_replacement_no_row_is_in_both_sets(iris):
    iris.run("SELECT train_test_split('iris', 'out', 0.6, NULL, 'y', '*', true, true)")
    counts = "SELECT count(*), count(DISTINCT id) < count(*) FROM "
    assert iris.rows(counts + "out_train") + iris.rows(counts + "out_test") == [
        (90, True),
        (60, True),
    ]
    assert iris.value("SELECT count(*) FROM out_train JOIN out_test USING (id)") == 0


def test_setseed_repeats_a_split(iris):
    draws = []
    for name, seed in (("a", 0.5), ("b", 0.5), ("c", 0.6)):
        iris.run(f"SELECT setseed({seed}); SELECT train_test_split('iris', '{name}', 0.5)")
        draws.append(iris.rows(f"SELECT id, split FROM {name}"))
    assert draws[0] == draws[1] != draws[2]
