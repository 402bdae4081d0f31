"""Promoting, pruning, dropping and sharing models. All are for a model's owner."""

from pgkeras.api.access import find_grantee
from pgkeras.db import spi, versions
from pgkeras.db.anchors import hold_anchor, require_owner
from pgkeras.db.boundary import sql_function
from pgkeras.db.models import Anchor, ModelName, model_name, no_version, open_anchor, open_version
from pgkeras.errors import PgKerasError, SqlState


@sql_function(needs="train")
def promote(model: str | None, version: int | None) -> None:
    name = model_name(model)
    number = name.version if version is None else version
    if number is None or name.version not in (None, number):
        raise PgKerasError("promote needs one version", "Write keras.promote('name', 3).")
    if not versions.make_current(_held(name), number):
        raise no_version(ModelName(name.table, number, name.sql))


@sql_function(needs="train")
def prune_versions(model: str | None, keep: int | None) -> int:
    if keep is None or keep < 0:
        raise PgKerasError("keep must be 0 or more", "With 0, only the current version stays.")
    return versions.prune(_held(_whole(model)), keep)


@sql_function(needs="predict")
def drop_model(model: str | None, if_exists: bool | None) -> None:
    name = model_name(model)
    try:
        if name.version is None:
            anchor = _held(name)
            with spi.explained(f"cannot drop model {name}", "Drop what depends on it first."):
                spi.query(f"DROP TABLE {anchor.name.sql}")
        elif not versions.delete_version(_held(name), name.version):
            open_version(name)
            raise PgKerasError(
                f"version {name.version} of model {name} is the current one",
                "Promote another first, or drop the whole model.",
                SqlState.NOT_READY,
            )
    except PgKerasError as error:
        if not if_exists or error.sqlstate != SqlState.NO_OBJECT:
            raise
        spi.notice(f"{error}, skipping")


@sql_function(needs="predict")
def grant_model(model: str | None, role: str | None) -> None:
    spi.query(f"GRANT SELECT ON {_held(_whole(model)).name.sql} TO {find_grantee(role)}")


@sql_function(needs="predict")
def revoke_model(model: str | None, role: str | None) -> None:
    spi.query(f"REVOKE SELECT ON {_held(_whole(model)).name.sql} FROM {find_grantee(role)} CASCADE")


def _whole(model: str | None) -> ModelName:
    name = model_name(model)
    if name.version is not None:
        raise PgKerasError("this applies to all versions of a model", "Give the name alone.")
    return name


def _held(name: ModelName) -> Anchor:
    return hold_anchor(require_owner(open_anchor(name)).name, may_create=False)
