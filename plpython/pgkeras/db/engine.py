"""Reaches the engine from a backend."""

import os

import pgkeras_shim

from pgkeras.db import spi
from pgkeras.db.job_files import FOLDER
from pgkeras.engine import launch
from pgkeras.engine.client import Job
from pgkeras.engine.protocol import worker_kind
from pgkeras.engine.threads import Threading, threading_for
from pgkeras.model.specs import Architecture

SITE = launch.Site(FOLDER, pgkeras_shim.PYTHON, tuple(pgkeras_shim.PATHS), os.getppid())


def start_job(
    architecture: Architecture | None = None,
    has_pickles: bool = False,
    is_one_of_many: bool = False,
) -> Job:
    threading = threading_for(architecture.layer_kinds if architecture else ())
    if is_one_of_many and threading is Threading.SHARED:
        threading = Threading.SINGLE
    owner = spi.scalar("SELECT keras._current_role_id()") if has_pickles else 0
    return Job(SITE, worker_kind(threading, owner), spi.check_cancel)


def warm_up() -> None:
    """Lets Keras load while the caller does other work."""
    launch.start_if_absent(SITE)
