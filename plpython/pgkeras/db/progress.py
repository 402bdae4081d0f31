"""Live progress. Others cannot see a job's uncommitted rows, so it is a file that the job locks."""

import fcntl
import json
import os
from contextlib import suppress
from pathlib import Path

from pgkeras.db import engine, spi
from pgkeras.db.boundary import sql_function

_SUFFIX = ".progress"
_RECORD_BYTES = 4096  # each update is one write of one page


class JobProgress:
    def __init__(self, model: str) -> None:
        self._facts = spi.query(
            "SELECT current_user AS role, pg_catalog.current_database() AS database, "
            "pg_catalog.clock_timestamp()::pg_catalog.text AS started_at"
        )[0] | {"pid": os.getpid(), "model": model}
        self._path = engine.FOLDER / f"{os.getpid()}-{id(self)}{_SUFFIX}"

    def __enter__(self) -> "JobProgress":
        engine.FOLDER.mkdir(mode=0o700, exist_ok=True)
        _running_jobs()  # clears away what killed backends have left
        self._file = self._path.open("wb", buffering=0)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        return self

    def __exit__(self, *_: object) -> None:
        self._path.unlink(missing_ok=True)
        self._file.close()

    def update(self, **facts: object) -> None:
        self._facts |= facts
        os.pwrite(self._file.fileno(), json.dumps(self._facts).encode().ljust(_RECORD_BYTES), 0)


@sql_function(needs=None)
def visible_jobs() -> list[str]:
    sees = spi.prepare("SELECT keras._sees_job($1, $2) AS visible", "text", "text")
    return [
        json.dumps(job, ensure_ascii=False)
        for job in _running_jobs()
        if sees((job["database"], job["role"]))[0]["visible"]
    ]


def _running_jobs() -> list[spi.Row]:
    jobs = []
    for path in engine.FOLDER.glob(f"*{_SUFFIX}"):
        with suppress(FileNotFoundError, ValueError), path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                jobs.append(json.load(file))
            else:
                if not Path("/proc", path.name.partition("-")[0]).exists():
                    path.unlink()
    return jobs
