"""Who may train and predict. A right is EXECUTE on a marker function, so the server keeps it."""

from pgkeras.db import spi
from pgkeras.db.boundary import require_superuser, sql_function
from pgkeras.errors import PgKerasError, SqlState, excerpt


@sql_function(needs=None)
def grant_access(role: str | None, access: str | None) -> None:
    marker, grantee = _marker_and_grantee(role, access)
    spi.query(f"GRANT EXECUTE ON FUNCTION {marker} TO {grantee}")
    for row in spi.query("SELECT * FROM keras._closed_schemas()"):
        spi.query(f"GRANT USAGE ON SCHEMA {spi.quote(row['name'])} TO {grantee}")


@sql_function(needs=None)
def revoke_access(role: str | None, access: str | None) -> None:
    marker, grantee = _marker_and_grantee(role, access)
    spi.query(f"REVOKE EXECUTE ON FUNCTION {marker} FROM {grantee}")


def _marker_and_grantee(role: str | None, access: str | None) -> tuple[str, str]:
    require_superuser("grant or revoke access")
    right = (access or "").strip().lower()
    if right not in ("train", "predict"):
        raise PgKerasError(f'unknown access "{excerpt(access)}"', "Use 'train' or 'predict'.")
    return f"keras._may_{right}()", find_grantee(role)


def find_grantee(role: str | None) -> str:
    grantee: str | None = spi.scalar("SELECT keras._grantee($1)", (role, "text"))
    if grantee is None:
        raise PgKerasError(
            f'role "{excerpt(role)}" does not exist', "Name a role, or public.", SqlState.NO_OBJECT
        )
    return grantee
