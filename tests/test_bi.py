"""A scoring view as BI tools use it, through real PgBouncer and real drivers."""

import glob
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from support import ROOT, wait_until

JDBC = Path("/usr/share/java/postgresql.jar")
ODBC = glob.glob("/usr/lib/*/odbc/psqlodbcw.so")  # noqa: PTH207


@pytest.fixture
def view(churn, guest):
    """The name of one that the guest may read."""
    schema = churn.value("SELECT current_schema()")
    churn.run(f"""CREATE VIEW risks AS
        SELECT id, region, keras.predict_proba('{schema}.churn', c) AS risk FROM customers c;
        GRANT SELECT ON risks TO PUBLIC; SELECT keras.grant_model('churn', '{guest.role}')""")
    return f"{schema}.risks"


@pytest.fixture
def bouncer(server, db, guest):
    """The port of a PgBouncer in transaction mode, with two server connections for each role."""
    if not (program := shutil.which("pgbouncer", path="/usr/sbin:/usr/bin:/usr/local/bin")):
        pytest.skip("PgBouncer is not installed")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    users, settings = server.data.parent / "users.txt", server.data.parent / "pgbouncer.ini"
    users.write_text("".join(f'"{session.role}" ""\n' for session in (db, guest)))
    settings.write_text(
        f"[databases]\npgkeras = host={db.connection.info.host} port=5432\n[pgbouncer]\n"
        f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = trust\n"
        f"auth_file = {users}\npool_mode = transaction\ndefault_pool_size = 2\n"
        "ignore_startup_parameters = extra_float_digits\n"
    )
    for path in (users, settings):
        server.make_private(path)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([program, "--quiet", settings], **server.as_server) as process:
        try:
            wait_until(listens)
            yield port
        finally:
            process.terminate()


def expected(db):
    return pytest.approx(db.array("SELECT risk FROM risks WHERE id <= 8 ORDER BY id").tolist())


def ask(dsn, view, key):
    with psycopg.connect(dsn) as connection:
        connection.read_only = True
        sql = f"SELECT risk FROM (SELECT * FROM {view}) q WHERE id = %s LIMIT 10"
        return connection.execute(sql, [key]).fetchone()[0]


def test_only_the_rows_of_a_filter_and_limit_are_scored(view, db, admin):
    admin.run("BEGIN READ ONLY; SET track_functions = 'all'")
    assert len(admin.rows(f"SELECT * FROM (TABLE {view}) q WHERE region = 'west' LIMIT 7")) == 7
    calls = "SELECT calls FROM pg_stat_xact_user_functions WHERE funcname = '_predict_proba'"
    assert admin.value(calls) == 7


def test_fifty_connections_arrive_at_once(view, db, guest, server):
    start, dsn = threading.Barrier(50), server.dsn(user=guest.role)
    with ThreadPoolExecutor(50) as pool:
        risks = list(pool.map(lambda n: (start.wait(), ask(dsn, view, n + 1))[1], range(50)))
    assert risks[:8] == expected(db)


def test_pooled_roles_keep_their_own_rights(view, db, guest, bouncer):
    owner, reader = (
        f"host=127.0.0.1 port={bouncer} dbname=pgkeras user={s.role}" for s in (db, guest)
    )
    with ThreadPoolExecutor(8) as pool:
        risks = list(pool.map(lambda n: ask((owner, reader)[n % 2], view, n % 8 + 1), range(48)))
    assert risks[-8:] == expected(db)
    db.train("churn", "customers", "churned", seed=2)
    assert [ask(reader, view, key) for key in range(1, 9)] == expected(db) != risks[:8]
    db.run("SELECT keras.revoke_model('churn', %s)", guest.role)
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        ask(reader, view, 1)
    assert 0 < ask(owner, view, 1) < 1


@pytest.mark.skipif(not (JDBC.exists() and shutil.which("javac")), reason="needs a JDK and JDBC")
def test_jdbc(view, db, guest, bouncer):
    url = f"jdbc:postgresql://127.0.0.1:{bouncer}/pgkeras?user={guest.role}"
    sql = f"SELECT risk FROM (SELECT * FROM {view}) q WHERE id = ? LIMIT 10"
    command = ["java", "-cp", JDBC, ROOT / "tests/Scores.java", url, sql]
    assert list(map(float, subprocess.check_output(command).split())) == expected(db)


@pytest.mark.skipif(not (ODBC and shutil.which("isql")), reason="needs unixODBC and its driver")
def test_odbc(view, db, guest, bouncer):
    target = f"Driver={ODBC[0]};Server=127.0.0.1;Port={bouncer};Database=pgkeras;UID={guest.role}"
    sql = f"SELECT risk FROM (SELECT * FROM {view}) q WHERE id <= 8 ORDER BY id LIMIT 10\n"
    command = ["isql", "-b", "-d,", "-k", f"{target};ReadOnly=1;UseDeclareFetch=1;Fetch=3"]
    assert list(
        map(float, subprocess.check_output(command, input=sql, text=True).split())
    ) == expected(db)


def test_the_nightly_recipe_runs_as_one_command(churn):
    job = (ROOT / "docs/bi.md").read_text().split("$$")[1]
    churn.run(job.replace("pgkeras_demo.risk", "churn").replace("pgkeras_demo.", ""))
    assert churn.value("SELECT versions FROM keras.models WHERE model = 'churn'") == 2
