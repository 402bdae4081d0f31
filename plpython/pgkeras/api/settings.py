"""keras.configure. Its SQL runs with a pinned search_path."""

from importlib.util import find_spec

from pgkeras.api.arguments import choice
from pgkeras.db import spi
from pgkeras.db.boundary import require_superuser, sql_function
from pgkeras.errors import PgKerasError, SqlState


@sql_function(needs="train")
def configure(name: str | None, value: str | None) -> None:
    require_superuser("change settings")
    known = {row["name"]: row["choices"] for row in spi.query("TABLE keras.settings")}
    name = choice(name or "", "setting", list(known))
    value = choice(value, name, known[name])
    if name == "backend" and not find_spec(value):
        raise PgKerasError(
            f"{value} is not installed", f'Run pip install ".[{value}]".', SqlState.NOT_READY
        )
    spi.query(
        "INSERT INTO keras_private.settings VALUES ($1, $2) "
        "ON CONFLICT (name) DO UPDATE SET value = $2",
        (name, "text"),
        (value, "text"),
    )
