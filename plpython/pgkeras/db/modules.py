"""The modules of custom layers, losses and metrics that a superuser has installed."""

from pgkeras.db import spi
from pgkeras.db.privileged import as_owner
from pgkeras.model.specs import Custom, CustomCode


def installed_code() -> CustomCode:
    return {
        name: Custom(name, row["source"], kind == "layers")
        for row in as_owner(lambda: spi.query("SELECT * FROM keras_private.modules"))
        for kind in ("layers", "functions")
        for name in row[kind]
    }
