"""What an administrator allows the engine. A server has one engine, so these lie in a file."""

import fcntl
import json
import os
import shutil
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from pgkeras.engine import machine

MOST_MODEL_BYTES = 10**9  # one bytea value holds the weights
WORKER_BYTES = 400 << 20  # that one needs before it has a model
_MOST_THREADS_OF_A_JOB = 8
_MB = 1 << 20


@dataclass(frozen=True)
class Limits:
    """Sizes are in bytes, and times in seconds."""

    engine_memory: int
    cache_memory: int
    cache_disk: int
    job_disk: int
    threads: int
    jobs: int
    model_size: int
    run_time: int = 24 * 3600
    idle_time: int = 600
    loaded_models: int = 64
    spill_folder: str = ""  # or else the engine's own
    cluster: str = ""  # Ray's address

    @property
    def job_threads(self) -> int:
        return min(self.threads, _MOST_THREADS_OF_A_JOB)


def read_limits(file: Path) -> Limits:
    return _with_choices(file, file.read_text() if file.exists() else "{}")


@lru_cache(1)
def default_limits(file: Path) -> Limits:
    """They leave half of the memory, and of larger machines a quarter of the cores, alone."""
    memory, cores = machine.memory_bytes() // _MB, machine.cores()
    disk, engine = shutil.disk_usage(file.parent).total // _MB, max(1024, memory * 35 // 100)
    return Limits(
        engine_memory=engine * _MB,
        cache_memory=memory * 15 // 100 * _MB,
        cache_disk=disk // 10 * _MB,
        job_disk=disk // 2 * _MB,
        threads=cores - cores // 4,
        jobs=max(2, min(8, cores // 2)),
        model_size=min(MOST_MODEL_BYTES, engine // 8 * _MB),
    )


def write_limit(file: Path, name: str, value: int | str | None) -> None:
    """None restores the default."""
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        chosen = (json.loads(file.read_text()) if file.exists() else {}) | {name: value}
        with file.with_suffix(".tmp").open("w") as draft:
            json.dump({key: item for key, item in chosen.items() if item is not None}, draft)
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(file)
        os.fsync(folder)
    finally:
        os.close(folder)


def show_bytes(size: int) -> str:
    """As pg_size_bytes() reads it."""
    for unit, factor in (("GB", 1 << 30), ("MB", 1 << 20), ("kB", 1 << 10)):
        if size and size % factor == 0:
            return f"{size // factor} {unit}"
    return f"{size} bytes"


@lru_cache(1)
def _with_choices(file: Path, text: str) -> Limits:
    return replace(default_limits(file), **json.loads(text))
