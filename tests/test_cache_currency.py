"""The cache never serves rows that have changed, or that the caller cannot see or may not read."""

import psycopg
import pytest

FILL = "INSERT INTO t SELECT sin(g), (g % 7) * {0} + sin(g) FROM generate_series(1, 300) g"
SWAP = "ALTER TABLE t RENAME x TO z; ALTER TABLE t RENAME y TO x; ALTER TABLE t RENAME z TO y"


@pytest.fixture
def t(db):
    db.run("CREATE TABLE t (x real, y real)")
    db.run(FILL.format(1))
    return db


def read(db, source="t"):
    """What training makes of the rows."""
    result = db.train(f"m{db.pid}", source, "y", epochs=1)
    encoders = db.rows("SELECT * FROM keras.features(%s)", f"m{db.pid}")
    return result["training_rows"], result["metrics"], encoders


def read_truly(db):
    """A query is never cached."""
    found = read(db)
    assert found == read(db, "SELECT * FROM t")
    return found


def hits(db):
    return sum(row["hits"] for row in db.cached("t"))


def test_unchanged_rows_come_from_the_cache_in_any_connection(t, connect):
    first = read_truly(t)
    t.run("VACUUM (FREEZE, ANALYZE) t")
    t.run("SELECT FROM t FOR UPDATE")
    other = connect()
    other.run("SET timezone = 'Asia/Tokyo'; BEGIN; CREATE TABLE unrelated AS SELECT 1")
    assert read(other) == first
    assert hits(t) == 1


@pytest.mark.parametrize(
    "change",
    [
        "UPDATE t SET y = y + 50 WHERE x > 0.99",
        "DELETE FROM t WHERE x > 0.9",
        FILL.format(2),
        "TRUNCATE t; " + FILL.format(2),
        "DROP TABLE t; CREATE TABLE t (x real, y real); " + FILL.format(2),
        "ALTER TABLE t DROP x; ALTER TABLE t ADD x real DEFAULT 1",
        SWAP,
        "ALTER TABLE t ALTER y TYPE real USING 2 * y",
    ],
)
def test_a_committed_change_is_seen(t, change):
    before = read(t)
    t.run(change)
    assert read_truly(t) != before
    assert [row["hits"] for row in t.cached("t")] == [0]


def test_truncate_and_reload_within_a_transaction(db):
    db.run("BEGIN; CREATE TABLE t (x real, y real)")
    db.run(FILL.format(1))
    before = read(db)
    db.run("TRUNCATE t; " + FILL.format(2))
    after = read_truly(db)
    assert after != before
    db.run("COMMIT")
    assert read(db) == after


@pytest.mark.parametrize("undo", ["ROLLBACK", "ROLLBACK TO s"])
def test_rolled_back_rows_and_columns_are_gone(t, undo):
    before = read(t)
    for default in (1, 2):
        t.run("BEGIN; SAVEPOINT s; UPDATE t SET y = 0 WHERE x > 0.9")
        t.run(f"ALTER TABLE t ADD z text DEFAULT '{default}'")
        assert read_truly(t) != before
        t.run(undo)
        assert read(t) == before
        t.run("ROLLBACK")
    assert hits(t) == 2


def test_each_snapshot_gets_its_own_rows(t, connect):
    old, writer = connect(), connect()
    before = read(t)
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM t")
    writer.run("BEGIN; UPDATE t SET y = y * 3")
    changed = read(writer)
    assert read(t) == before != changed
    writer.run("COMMIT")
    assert read(t) == changed
    assert read(old) == before
    assert read(t) == changed


def test_columns_that_were_renamed_after_the_snapshot(t, connect):
    before, old = read(t), connect()
    old.run("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    t.run(SWAP)
    assert read(old) == read(t) != before


def test_a_renamed_enum_value_and_a_cast_of_ones_own(t):
    t.run("CREATE TYPE mood AS ENUM ('glad', 'sad'); ALTER TABLE t ADD m mood")
    t.run("UPDATE t SET m = CASE WHEN y > 4 THEN 'glad' ELSE 'sad' END::mood")
    read(t)
    assert t.cached("t")
    t.run("ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'")
    assert "blue" in str(read_truly(t))
    t.run("CREATE FUNCTION shout(mood) RETURNS text LANGUAGE sql RETURN 'LOUD'")
    t.run("CREATE CAST (mood AS text) WITH FUNCTION shout")
    found = read_truly(t)
    t.run("DROP CAST (mood AS text)")  # which a dump of other schemas would hold
    assert "LOUD" in str(found)


def test_a_changed_virtual_column(t):
    if t.connection.info.server_version < 180000:
        pytest.skip("virtual columns came with PostgreSQL 18")
    t.run("ALTER TABLE t ADD v real GENERATED ALWAYS AS (x * x) VIRTUAL")
    before = read(t)
    t.run("ALTER TABLE t ALTER v SET EXPRESSION AS (abs(x))")
    assert read_truly(t) != before
    t.refuses("SELECT keras.cache_load('t')", "0A000", "column v")


def test_partitions_that_change_and_come_and_go(db):
    db.run("""CREATE TABLE t (x real, y real) PARTITION BY RANGE (x);
        CREATE TABLE low PARTITION OF t FOR VALUES FROM (-2) TO (0);
        CREATE TABLE high PARTITION OF t FOR VALUES FROM (0) TO (2)""")
    db.run(FILL.format(1))
    seen = [read_truly(db), read(db)]
    assert hits(db) == 1
    for change in ("UPDATE low SET y = 1", "ALTER TABLE t DETACH PARTITION low"):
        db.run(change)
        seen.append(read_truly(db))
        assert seen[-1] not in seen[:-1]


@pytest.fixture
def other(t, guest, admin):
    """A second role that trains, once the owner's rows are cached."""
    admin.run("SELECT keras.grant_access(%s, 'train')", guest.role)
    read(t)
    return guest


def test_a_role_without_rights_gets_and_sees_nothing(t, other):
    t.run(f"GRANT SELECT ON t TO {other.role}")
    assert read(other) == read(t)
    assert hits(other) == 2
    t.run(f"REVOKE SELECT ON t FROM {other.role}")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        read(other)
    assert other.cached("t") == []
    assert other.value("SELECT keras.cache_drop('t') + keras.cache_drop()") == 0


def test_row_security(t, other):
    t.run(f"GRANT SELECT ON t TO {other.role}; ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    t.run("CREATE POLICY few ON t USING (x > current_setting('my.least')::real)")
    for least, rows in ((0, 125), (0.5, 80)):
        other.run(f"SET my.least = {least}")
        assert read_truly(other)[0] == pytest.approx(rows, abs=5)
    assert other.cached("t") == []
    other.refuses("SELECT keras.cache_load('t')", "0A000", "row security")
    assert read(t)[0] == 270
    assert hits(t) == 1


def test_column_grants(t, other):
    t.run("ALTER TABLE t ADD secret real DEFAULT random()")
    t.run(f"SELECT keras.cache_load('t'); GRANT SELECT (x, y) ON t TO {other.role}")
    assert read(other)[:2] == read(other, "SELECT x, y FROM t")[:2]
    other.refuses("SELECT keras.train('m', 't', 'y', '{secret}')", "42501", "secret")
    other.refuses("SELECT keras.cache_load('t')", "0A000", "some of its columns")
    assert (other.cached("t"), hits(t)) == ([], 0)


def test_a_changed_packed_table(trained):
    def loss():
        trained.run(
            "DROP TABLE IF EXISTS out; SELECT madlib_keras_evaluate('model','packed','out')"
        )
        return trained.value("SELECT loss FROM out")

    before = loss()
    assert trained.cached("packed")[0]["hits"] == 1
    trained.run(
        "UPDATE packed SET y = (SELECT y FROM packed WHERE buffer_id = 0) WHERE buffer_id = 1"
    )
    assert loss() > before


@pytest.mark.parametrize(
    ("source", "reason"),
    [("v", "view"), ("temporary", "temporary"), ("SELECT * FROM t", "only a table")],
)
def test_what_cannot_be_cached_says_why(t, source, reason):
    t.run("CREATE VIEW v AS TABLE t; CREATE TEMP TABLE temporary AS TABLE t")
    t.refuses("SELECT keras.cache_load(%s)", "0A000", reason, values=[source])


def test_times_that_are_kept_as_text_follow_the_connection(t):
    t.run("ALTER TABLE t ADD day text; UPDATE t SET day = '0' || ceil(y + 1.5) || '/01/2020'")
    options, results = {"encoders": {"day": "datetime"}, "epochs": 1}, []
    for order in ("MDY", "DMY"):
        t.run(f"SET datestyle = {order}")
        results.append(t.train("m", "t", "y", **options)["metrics"])
    assert results[0] != results[1] == t.train("m", "TABLE t", "y", **options)["metrics"]
