"""keras.engine_status and keras.stop_engine. Neither starts an engine."""

import time
from pathlib import Path

from pgkeras.db import engine, spi
from pgkeras.db.boundary import require_superuser, sql_function
from pgkeras.engine.protocol import POLL_SECONDS, Process


@sql_function(needs="predict")
def engine_status() -> list[tuple[object, ...]]:
    if not engine.is_running():
        return []
    with engine.lease() as lease:
        return [(p.pid, p.state, *_job(p), p.seconds, p.memory) for p in lease.processes()]


@sql_function(needs="predict")
def stop_engine() -> bool:
    require_superuser("stop the engine")
    if not engine.is_running():
        return False
    with engine.lease() as lease:
        supervisor = lease.processes()[0]
        lease.stop_engine()
    while Path(f"/proc/{supervisor.pid}/cwd").exists():
        spi.check_cancel()
        time.sleep(POLL_SECONDS / 5)
    return True


def _job(process: Process) -> tuple[object, ...]:
    if (request := process.request) is None:
        return None, None, None, None
    names = spi.query(
        "SELECT * FROM keras._job_names($1, $2)", (request.role, "oid"), (request.database, "oid")
    )
    return request.lane, request.backend_pid, *names[0].values()
