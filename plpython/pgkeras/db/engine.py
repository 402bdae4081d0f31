"""Reaches the engine from a backend."""

import os
from dataclasses import dataclass

import pgkeras_shim

from pgkeras.db import spi
from pgkeras.db.job_files import FOLDER
from pgkeras.engine import launch
from pgkeras.engine.client import Job
from pgkeras.engine.protocol import Kind, Platform
from pgkeras.engine.threads import Threading, threading_for
from pgkeras.model.specs import Architecture

SITE = launch.Site(FOLDER, pgkeras_shim.PYTHON, tuple(pgkeras_shim.PATHS), os.getppid())


@dataclass(frozen=True)
class Needs:
    """What decides which worker can take a job."""

    architecture: Architecture | None = None
    use_gpu: bool | None = False
    has_pickles: bool = False
    needs_tensorflow: bool = False  # to convert to ONNX, or to write TensorBoard's logs


def start_job(needs: Needs, is_one_of_many: bool = False) -> Job:
    return Job(SITE, kind_for(needs, is_one_of_many), spi.check_cancel)


def kind_for(needs: Needs, is_one_of_many: bool = False) -> Kind:
    threading = threading_for(needs.architecture.layer_kinds if needs.architecture else ())
    if is_one_of_many and threading is Threading.SHARED:
        threading = Threading.SINGLE
    chosen = spi.kept_plan("SELECT keras._backend() AS backend, keras._current_role_id() AS role")(
        ()
    )[0]
    platform = Platform.of(
        "tensorflow" if needs.needs_tensorflow else chosen["backend"], bool(needs.use_gpu)
    )
    if platform is not Platform.TENSORFLOW:  # only there do threads differ
        threading = Threading.SHARED
    return Kind(platform, threading, chosen["role"] if needs.has_pickles else 0)


def warm_up() -> None:
    """Lets Keras load while the caller does other work."""
    launch.start_if_absent(SITE)
