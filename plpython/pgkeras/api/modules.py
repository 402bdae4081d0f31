"""keras.install_module and keras.drop_module. Their SQL runs with a pinned search_path."""

import textwrap

from pgkeras.db import engine, spi
from pgkeras.db.boundary import require_superuser, sql_function
from pgkeras.db.engine import Needs
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.model import allowlist
from pgkeras.model.objectives import METRICS, find_function

_KERAS_CLASSES = allowlist.LAYERS.union(allowlist.MODELS, *allowlist.OPERATIONS.values())


@sql_function(needs="train")
def install_module(name: str | None, source: str | None) -> list[tuple[str, str]]:
    require_superuser("install code")
    if not name or not source:
        raise PgKerasError("name or source is NULL or empty", "Give both.", SqlState.NULL_VALUE)
    source = textwrap.dedent(source)
    with engine.start_job(Needs()) as job:
        offered = job.custom_names(source)
    if not offered:
        raise PgKerasError(
            f'module "{excerpt(name)}" offers no layer, loss or metric',
            "Define some, or list imported ones in __all__.",
        )
    spi.query("LOCK TABLE keras_private.modules IN SHARE ROW EXCLUSIVE MODE")
    others = spi.query("SELECT * FROM keras.custom_code WHERE module <> $1", (name, "text"))
    owners = {row["name"]: f'module "{row["module"]}"' for row in others}
    for item in offered:
        if item in owners or item in _KERAS_CLASSES or find_function(item, METRICS, {}):
            raise PgKerasError(
                f'"{item}" is already a name in {owners.get(item, "Keras")}', "Rename it."
            )
    spi.query(
        "INSERT INTO keras_private.modules VALUES ($1, $2, $3, $4) ON CONFLICT (name) "
        "DO UPDATE SET source = $2, layers = $3, functions = $4",
        (name, "text"),
        (source, "text"),
        ([item for item, is_layer in offered.items() if is_layer], "text[]"),
        ([item for item, is_layer in offered.items() if not is_layer], "text[]"),
    )
    return [(item, "layer" if is_layer else "function") for item, is_layer in offered.items()]


@sql_function(needs="train")
def drop_module(name: str | None) -> None:
    require_superuser("drop code")
    if not spi.row_count("DELETE FROM keras_private.modules WHERE name = $1", (name, "text")):
        raise PgKerasError(
            f'module "{excerpt(name)}" does not exist',
            "keras.custom_code lists the modules.",
            SqlState.NO_OBJECT,
        )
