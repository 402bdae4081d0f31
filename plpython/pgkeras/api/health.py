"""keras.check_install(): each thing that a call needs, in the order that it needs them."""

import sys
from collections.abc import Callable

from pgkeras import __version__
from pgkeras.db import spi
from pgkeras.db.boundary import require_current_version, sql_function
from pgkeras.errors import PgKerasError


@sql_function(needs=None)
def check_install() -> list[tuple[str, bool, str, str | None]]:
    checks: dict[str, Callable[[], str]] = {
        "package": _package,
        "NumPy": _numpy,
        "engine": _engine,
    }
    findings: list[tuple[str, bool, str, str | None]] = []
    for item, check in checks.items():
        try:
            findings.append((item, True, check(), None))
        except PgKerasError as error:
            return [*findings, (item, False, error.message, error.hint)]
        except (ImportError, OSError) as error:
            hint = "Install pgkeras again with pip, run `pgkeras install`, then reconnect."
            return [*findings, (item, False, str(error), hint)]
    return findings


def _package() -> str:
    require_current_version(spi.scalar("SELECT version FROM keras._caller('predict')"))
    return f"pgkeras {__version__} on Python {sys.version.split()[0]}"


def _numpy() -> str:
    import numpy

    return numpy.__version__


def _engine() -> str:
    from pgkeras.db import engine

    try:
        with engine.start_job(engine.Needs()) as job:
            return job.versions()
    except PgKerasError as error:
        last_words = engine.SITE.log.read_text(errors="replace").strip().rpartition("\n")[2]
        raise PgKerasError(
            f"{error}: {last_words}",
            f"Mend that with pip, then run `pgkeras install`. {error.detail}",
        ) from None
