"""Reaches the engine from a backend."""

import os
from pathlib import Path

import pgkeras_shim

from pgkeras.db import spi
from pgkeras.engine import launch
from pgkeras.engine.client import Job

# Relative to the data directory. Base backups and pg_rewind skip names that start with pgsql_tmp.
FOLDER = Path("pgsql_tmp_pgkeras")
SITE = launch.Site(FOLDER, pgkeras_shim.PYTHON, tuple(pgkeras_shim.PATHS), os.getppid())


def start_job() -> Job:
    return Job(SITE, spi.check_cancel, spi.info)


def warm_up() -> None:
    """Lets Keras load while the caller does other work."""
    launch.connect(SITE, spi.check_cancel).close()
