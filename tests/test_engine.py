"""The engine's processes: stopping, dying, sharing and leaving nothing behind."""

import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest

from pgkeras.cli.server import PrivateServer
from support import (
    Session,
    engine_processes,
    holds_rows,
    net,
    peak_private_bytes,
    wait_until,
    workers,
)


@pytest.fixture
def long_fit(server, iris):
    """A fit that is training now, and its worker."""
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(iris.fit, "endless", fit="epochs=100000000, batch_size=1")
        busy = wait_until(lambda: [pid for pid in workers(server) if holds_rows(server, pid)])
        time.sleep(0.3)
        yield future, busy[0]
        if not future.done():
            iris.connection.cancel()


@pytest.mark.parametrize(
    ("function", "error"),
    [
        ("pg_cancel_backend", psycopg.errors.QueryCanceled),
        ("pg_terminate_backend", psycopg.errors.AdminShutdown),
    ],
)
def test_a_fit_stops_within_a_second(server, iris, admin, connect, long_fit, function, error):
    future, worker = long_fit
    admin.run(f"SELECT {function}({iris.pid})")
    assert isinstance(future.exception(timeout=1), error)
    wait_until(lambda: worker not in workers(server), seconds=1)
    assert "endless" not in admin.tables()
    assert connect().fit()["metrics_iters"] == [1]


def test_d10_statement_timeout_stops_a_fit_and_the_next_is_its_own(server, trained):
    trained.run("SET statement_timeout = 1500")
    began = time.monotonic()
    with pytest.raises(psycopg.errors.QueryCanceled):
        trained.fit("endless", fit="epochs=100000000")
    assert time.monotonic() - began < 2.5
    assert not holds_rows(server, trained.pid)
    trained.run("RESET statement_timeout")
    trained.fit("next", model_id=trained.load(net([4], 3).replace("8", "9")))
    assert len(trained.weights("next")) == 75


@pytest.mark.parametrize("victim", ["worker", "supervisor"])
def test_a_killed_process_costs_one_statement(server, iris, admin, long_fit, victim):
    future, pid = long_fit
    if victim == "supervisor":
        pid = int(re.search(r"PPid:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])
    os.kill(pid, signal.SIGKILL)
    error = future.exception(timeout=2)
    assert (error.sqlstate, "ended unexpectedly" in str(error)) == ("38000", True)
    assert "endless" not in admin.tables()  # which also shows that the server did not restart
    assert iris.fit()["metrics_iters"] == [1]


def test_another_job_runs_beside_a_fit(connect, long_fit):
    assert connect().fit()["metrics_iters"] == [1]
    assert not long_fit[0].done()


def test_progress_arrives_while_it_trains(iris, long_fit):
    wait_until(lambda: any(text.startswith("epoch ") for text in iris.messages))
    assert not long_fit[0].done()


def test_more_jobs_than_workers_take_turns(connect, iris):
    sessions = [connect() for _ in range(10)]
    with ThreadPoolExecutor(10) as pool:
        summaries = pool.map(lambda at: sessions[at].fit(f"m{at}"), range(10))
    assert [summary["model"] for summary in summaries] == [f"m{at}" for at in range(10)]


def test_a_refused_call_keeps_the_worker_and_leaves_no_file(server, trained):
    before = set(workers(server))
    trained.run("UPDATE packed SET x = '' WHERE buffer_id = 3")
    trained.refuses("SELECT madlib_keras_evaluate('model', 'packed', 'out')", "22000", "buffer 3")
    trained.run("SELECT training_preprocessor_dl('iris', 'p', 'y', 'x')")
    trained.fit("again", source="p")
    assert set(workers(server)) <= before
    assert not any(holds_rows(server, pid) for pid in (trained.pid, *workers(server)))
    files = (server.data / "pgsql_tmp_pgkeras").iterdir()
    assert {file.suffix for file in files} <= {".json", ".lock", ".log", ".socket"}


def test_a_backend_stays_small_and_has_no_threads(db, admin):
    admin.run(
        "CREATE TABLE s AS SELECT g id, array_fill(g::real, '{784}') x, g % 10 y "
        "FROM generate_series(1, 60000) g"
    )
    admin.run("GRANT SELECT ON s TO analyst")
    db.load(net([784], 10))

    def job():
        db.run("SELECT training_preprocessor_dl('s', 'packed', 'y', 'x')")
        db.fit(fit="batch_size=1000")
        db.run("SELECT madlib_keras_predict('model', 's', 'id', 'x', 'out')")

    assert 0 < peak_private_bytes(db.pid, job) < 100e6
    status = Path(f"/proc/{db.pid}/status").read_text()
    assert re.search(r"Threads:\s*1\n", status)
    assert "tensorflow" not in Path(f"/proc/{db.pid}/maps").read_text()


def test_the_engine_starts_on_first_use_and_ends_with_the_server():
    with PrivateServer.temporary() as server:
        assert engine_processes(server) == []
        session = Session(server.dsn(), "public")
        assert session.value("SELECT bool_and(ok) FROM keras.check_install()")
        (worker,) = workers(server)
        assert Path(f"/proc/{worker}/oom_score_adj").read_text() == "1000\n"
        session.connection.close()
        server.stop()
        wait_until(lambda: engine_processes(server) == [], seconds=3)
