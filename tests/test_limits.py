"""The limits that an administrator sets, and what shows and stops the engine."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from pgkeras.engine import machine
from support import engine_processes, layer, sequential, wait_until, workers

ENDLESS = "epochs=100000000, batch_size=1"
ENDLESS_SEARCH = """SELECT keras.tune('t', 'customers', 'churned', method => 'random',
    trials => 1000, space => '{"lr": [0.001, 0.1, "log"], "hidden": [8]}', epochs => 20)"""


@pytest.fixture
def in_background():
    """Runs a session's call, and cancels it when the test ends."""
    sessions = []
    with ThreadPoolExecutor(4) as pool:

        def submit(session, method, *arguments, **options):
            sessions.append(session)
            return pool.submit(getattr(session, method), *arguments, **options)

        yield submit
        for session in sessions:
            session.connection.cancel()


def state_of(db, session):
    sql = "SELECT state FROM keras.engine_status() WHERE backend_pid = %s"
    return {state for (state,) in db.rows(sql, session.pid)}


def test_settings_are_shown_changed_and_restored(db, configure):
    def shown():
        return dict(db.rows("SELECT name, value FROM keras.settings WHERE value <> default_value"))

    configure(cache_memory="1536MB", run_time="90 min", loaded_models=3)
    assert shown() == {"cache_memory": "1536 MB", "run_time": "01:30:00", "loaded_models": "3"}
    configure(**dict(db.rows("SELECT name, default_value FROM keras.settings")))
    assert shown() == {}
    db.refuses("SELECT keras.configure('jobs', '50')", "42501", "superuser")
    db.refuses("SELECT keras.stop_engine()", "42501", "superuser")


@pytest.mark.parametrize(
    ("name", "value", "state", "hint"),
    [
        ("cache_memory", "plenty", "22023", "'2 GB'"),
        ("cache_disk", "-1", "22023", "at least 0"),
        ("engine_memory", "1 MB", "22023", "at least 512 MB"),
        ("model_size", "2 GB", "22023", "at most"),
        ("jobs", "1.5", "22P02", "'4'"),
        ("idle_time", "soon", "22007", "'30 minutes'"),
        ("spill_folder", "/nowhere", "22023", "full path"),
    ],
)
def test_a_bad_value_is_refused(admin, name, value, state, hint):
    admin.refuses("SELECT keras.configure(%s, %s)", state, name, hint, values=[name, value])


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        (
            "0::/pod/box",
            {"pod/memory.max": "536870912", "pod/box/memory.max": "max", "cpu.max": "50000 100000"},
        ),
        (
            "4:memory:/docker/box\n2:cpu,cpuacct:/docker/box\n0::/",
            {
                "memory/memory.limit_in_bytes": "536870912",
                "cpu/cpu.cfs_quota_us": "100000",
                "cpu/cpu.cfs_period_us": "100000",
            },
        ),
    ],
)
def test_a_containers_limits_stand_for_the_machines(tmp_path, groups, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert (machine.memory_bytes(tmp_path), machine.cores(tmp_path)) == (512 << 20, 1)


def test_further_jobs_wait_and_predictions_do_not(trained, connect, configure, in_background):
    configure(jobs=1)
    first, second, third = connect(), connect(), connect()
    running = in_background(first, "fit", "endless", fit=ENDLESS)
    wait_until(lambda: state_of(trained, first) == {"running"})
    cancelled, waiting = in_background(second, "fit", "b"), in_background(third, "fit", "c")
    wait_until(lambda: state_of(trained, second) == state_of(trained, third) == {"waiting"})
    trained.run("SELECT madlib_keras_predict('model', 'iris', 'id', 'x', 'out')")
    job = trained.record("keras.engine_status() WHERE state = 'running' AND job = 'training'")
    assert (job["role"], job["database"], job["backend_pid"]) == ("analyst", "pgkeras", first.pid)
    assert job["memory_bytes"] > 50e6
    second.connection.cancel()
    assert isinstance(cancelled.exception(timeout=1), psycopg.errors.QueryCanceled)
    assert not (running.done() or waiting.done())
    first.connection.cancel()
    assert waiting.result(timeout=60)["metrics_iters"] == [1]


def test_run_time_ends_a_fit_and_a_whole_search(trained, shop, configure):
    configure(run_time="2 s")
    with pytest.raises(psycopg.errors.QueryCanceled, match="run_time"):
        trained.fit("endless", fit=ENDLESS)
    shop.refuses(ENDLESS_SEARCH, "57014", "after 2 s")


def test_a_job_over_its_memory_fails_alone(iris, connect, configure, in_background):
    configure(engine_memory="1200 MB")
    other = connect()
    running = in_background(other, "fit", "endless", fit=ENDLESS)
    wait_until(lambda: state_of(iris, other) == {"running"})
    wide = [layer("Dense", units=units) for units in (6000, 6000, 6000, 3)]
    with pytest.raises(psycopg.errors.OutOfMemory, match="engine_memory allows: 1200 MB"):
        iris.fit("large", model_id=iris.load(sequential([4], *wide)))
    assert not running.done()
    assert iris.fit()["metrics_iters"] == [1]


def test_rows_past_the_disk_limit_fail_one_statement(db, configure):
    db.run("CREATE TABLE t AS SELECT ARRAY[g, g]::real[] x, g % 2 y FROM generate_series(1, 3e5) g")
    configure(cache_memory="0", cache_disk="1 MB", job_disk="1 MB")
    db.refuses("SELECT keras.train('m', 't', 'y')", "53100", "job_disk", "1 MB")
    db.refuses("SELECT training_preprocessor_dl('t', 'packed', 'y', 'x')", "53100", "job_disk")
    assert db.train("m", "SELECT * FROM t LIMIT 100", "y")["training_rows"] == 80


def test_model_size(trained, configure):
    configure(model_size="200")
    with pytest.raises(
        psycopg.errors.ProgramLimitExceeded, match="67 weights, and the limit is 50"
    ):
        trained.fit("again")


def test_threads_confine_the_workers(server, iris, configure):
    configure(threads=1)
    iris.fit()
    assert {len(os.sched_getaffinity(pid)) for pid in workers(server)} == {1}


def test_a_connection_loads_again_what_it_had_to_let_go(churn, configure):
    churn.train("other", "customers", "churned", seed=2)

    def reads_of_parts():
        churn.run("BEGIN")
        sql = "SELECT idx_scan + seq_scan FROM pg_stat_xact_all_tables WHERE relname = 'parts'"
        before = churn.value(sql)
        for model in ("churn", "other", "churn", "other"):
            churn.run("SELECT keras.predict_proba(%s, c) FROM customers c LIMIT 1", model)
        reads = churn.value(sql) - before
        churn.run("COMMIT")
        return reads

    configure(loaded_models=1)
    one = reads_of_parts()
    configure(loaded_models=2)
    assert one > reads_of_parts() > reads_of_parts() == 0


def test_an_idle_engine_ends_but_keeps_pinned_rows(server, trained, configure):
    trained.run("SELECT keras.cache_load('iris', pin => true), keras.cache_load('packed')")
    configure(idle_time="1 s")
    wait_until(lambda: not workers(server) and not trained.cached("packed"), seconds=5)
    time.sleep(0.5)
    assert trained.cached("iris")[0]["pinned"]
    trained.run("SELECT keras.cache_drop('iris')")
    wait_until(lambda: not engine_processes(server), seconds=5)
    assert trained.rows("SELECT * FROM keras.engine_status()") == []
    assert trained.fit("again")["metrics_iters"] == [1]


def test_stop_engine_cancels_every_job(server, iris, shop, admin, connect, in_background):
    sessions = connect(), connect()
    futures = [
        in_background(sessions[0], "fit", "endless", fit=ENDLESS),
        in_background(sessions[1], "run", ENDLESS_SEARCH),
    ]
    wait_until(lambda: state_of(admin, sessions[0]) == {"running"})
    wait_until(lambda: admin.rows("SELECT FROM keras.progress WHERE trials_done > 0"), 60)
    assert admin.value("SELECT keras.stop_engine()")
    for future in futures:
        assert "stopped" in str(future.exception(timeout=5))
    wait_until(lambda: not engine_processes(server), seconds=2)
    assert not admin.value("SELECT keras.stop_engine()")
    assert iris.fit()["metrics_iters"] == [1]
