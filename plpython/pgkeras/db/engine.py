"""Reaches the engine from a backend."""

import os

import pgkeras_shim

from pgkeras.db import spi
from pgkeras.db.job_files import FOLDER
from pgkeras.engine import launch
from pgkeras.engine.client import Job
from pgkeras.engine.threads import threading_for
from pgkeras.model.specs import Architecture

SITE = launch.Site(FOLDER, pgkeras_shim.PYTHON, tuple(pgkeras_shim.PATHS), os.getppid())


def start_job(architecture: Architecture | None = None) -> Job:
    threading = threading_for(architecture.layer_kinds if architecture else ())
    return Job(SITE, threading, spi.check_cancel, spi.info)


def warm_up() -> None:
    """Lets Keras load while the caller does other work."""
    launch.start_if_absent(SITE)
