"""Files in the engine's folder that belong to a backend, and are named after its process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Relative to the data directory. Base backups and pg_rewind skip names that start with pgsql_tmp.
FOLDER = Path("pgsql_tmp_pgkeras")
_PREFIX = "job-"


@contextmanager
def job_file(suffix: str) -> Iterator[Path]:
    """A path that nobody can guess. What killed backends have left is cleared away first."""
    FOLDER.mkdir(mode=0o700, exist_ok=True)
    for left in FOLDER.glob(f"{_PREFIX}*"):
        if not Path("/proc", left.name.split("-")[1]).exists():
            left.unlink(missing_ok=True)
    path = FOLDER / f"{_PREFIX}{os.getpid()}-{os.urandom(16).hex()}{suffix}"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def job_files(suffix: str) -> list[Path]:
    return list(FOLDER.glob(f"{_PREFIX}*{suffix}"))
