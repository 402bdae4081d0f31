"""A PostgreSQL installation on this machine, and the Python that its PL/Python embeds."""

import os
import re
import subprocess
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pgkeras.errors import PgKerasError

OLDEST_MAJOR = 14


def run(*command: str | Path, hint: str, **options: Any) -> str:
    """Runs a program and returns its output; a failure becomes an error with that hint."""
    try:
        done = subprocess.run(command, capture_output=True, text=True, **options)
    except OSError as error:
        raise PgKerasError(f"could not run {command[0]}: {error.strerror}", hint) from error
    if done.returncode:
        raise PgKerasError(f"{command[0]} failed", hint, detail=done.stderr.strip())
    return str(done.stdout).strip()


@dataclass(frozen=True)
class ServerPython:
    executable: Path
    version: tuple[int, int]
    site_packages: Path


class Postgres:
    def __init__(self, pg_config: str | Path, environment: dict[str, str] | None = None) -> None:
        self._pg_config = pg_config
        self.environment = environment or dict(os.environ)

    def _config(self, option: str) -> str:
        hint = "Name the server's pg_config with --pg-config."
        return run(self._pg_config, option, hint=hint, env=self.environment)

    @cached_property
    def version(self) -> str:
        version = self._config("--version")
        if int(re.findall(r"\d+", version)[0]) < OLDEST_MAJOR:
            raise PgKerasError(f"{version} is too old", f"Use PostgreSQL {OLDEST_MAJOR} or later.")
        return version

    @cached_property
    def extension_folder(self) -> Path:
        return Path(self._config("--sharedir")) / "extension"

    @cached_property
    def python(self) -> ServerPython:
        plpython = Path(self._config("--pkglibdir")) / "plpython3.so"
        if not plpython.exists():
            raise PgKerasError(
                f"{self.version} has no PL/Python",
                "Install Debian's postgresql-plpython3-<major> or conda's postgresql-plpython.",
            )
        hint = "pgkeras needs Linux, and the interpreter of the libpython that PL/Python links to."
        libraries = run("ldd", plpython, hint=hint, env=self.environment)
        for minor, library in re.findall(r"libpython3\.(\d+)\S* => (/.*) \(", libraries):
            for prefix in (*Path(library).resolve().parents, Path("/usr")):
                executable = prefix / "bin" / f"python3.{minor}"
                if executable.exists():
                    script = "import site; print(site.getsitepackages()[0])"
                    site_packages = run(executable, "-I", "-c", script, hint=hint)
                    return ServerPython(executable, (3, int(minor)), Path(site_packages))
        raise PgKerasError(f"could not find the Python that {plpython} uses", hint)
