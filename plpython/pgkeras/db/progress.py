"""Live progress. Others cannot see a job's uncommitted rows, so it is a file that the job locks."""

import fcntl
import json
import os
from contextlib import ExitStack, suppress

from pgkeras.db import spi
from pgkeras.db.boundary import sql_function
from pgkeras.db.job_files import job_file, job_files

_SUFFIX = ".progress"
_RECORD_BYTES = 4096  # each update is one write of one page


class JobProgress(ExitStack):
    def __init__(self, model: str) -> None:
        super().__init__()
        self._facts = spi.query(
            "SELECT current_user AS role, pg_catalog.current_database() AS database, "
            "pg_catalog.clock_timestamp()::pg_catalog.text AS started_at"
        )[0] | {"pid": os.getpid(), "model": model}
        self._file = self.enter_context(self.enter_context(job_file(_SUFFIX)).open("wb"))
        fcntl.flock(self._file, fcntl.LOCK_EX)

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
    for path in job_files(_SUFFIX):
        with suppress(FileNotFoundError, ValueError), path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                jobs.append(json.load(file))
    return jobs
