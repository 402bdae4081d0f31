"""gpu_configuration and the lists behind it."""

import shutil
import subprocess
from contextlib import suppress

from pgkeras.db import engine, output
from pgkeras.db.boundary import sql_function
from pgkeras.db.engine import Needs
from pgkeras.db.names import output_name
from pgkeras.db.output import Field
from pgkeras.errors import PgKerasError, excerpt


@sql_function(needs="predict")
def gpu_configuration(output_table: str | None, source: str | None) -> None:
    sources = {"tensorflow": _from_tensorflow, "nvidia": _from_nvidia}
    describe = sources.get((source or "tensorflow").lower())
    if describe is None:
        raise PgKerasError(f'unknown source "{excerpt(source)}"', "Use 'tensorflow' or 'nvidia'.")
    name = output.claim(output_name(output_table, "output_table"))
    gpus = describe()
    fields = [
        Field("hostname", "text", ["localhost"] * len(gpus)),
        Field("gpu_descr", "text", gpus),
    ]
    output.create(name, fields)
    output.insert_columns(name, fields)


@sql_function(needs="predict")
def gpu_info_tensorflow() -> list[str]:
    return _from_tensorflow()


@sql_function(needs="predict")
def gpu_info_nvidia() -> list[str]:
    return _from_nvidia()


def _from_tensorflow() -> list[str]:
    with engine.start_job(Needs(use_gpu=True)) as job:
        return job.gpus()


def _from_nvidia() -> list[str]:
    if program := shutil.which("nvidia-smi"):
        with suppress(subprocess.SubprocessError):  # it fails where it finds no device
            return subprocess.check_output([program, "-L"], text=True, timeout=10).splitlines()
    return []
