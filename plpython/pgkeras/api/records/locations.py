"""keras.allow_location and keras.disallow_location. Their SQL runs with a pinned search_path."""

import hashlib
from pathlib import Path

from pgkeras.api.access import find_grantee
from pgkeras.api.arguments import choice
from pgkeras.db import spi
from pgkeras.db.boundary import require_superuser, sql_function
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.records.places import Place, parse_place


@sql_function(needs="train")
def allow_location(
    role: str | None, location: str | None, access: str | None, profile: str | None
) -> None:
    require_superuser("allow a location")
    grantee, place = find_grantee(role), parse_place(location)
    if not place.bucket:
        _require_safe_folder(place)
    values = (place.as_folder, choice(access, "access", ("read", "write")), profile or "default")
    marker = f"location_{hashlib.sha256(repr(values).encode()).hexdigest()[:32]}"
    _revoke(grantee, place)
    if spi.row_count(
        "INSERT INTO keras_private.locations VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        *((value, "text") for value in (marker, *values)),
    ):
        _create_marker(f"keras_private.{marker}()")
    spi.query(f"GRANT EXECUTE ON FUNCTION keras_private.{marker}() TO {grantee}")


@sql_function(needs="train")
def disallow_location(role: str | None, location: str | None) -> None:
    require_superuser("disallow a location")
    grantee, place = find_grantee(role), parse_place(location)
    if not _revoke(grantee, place):
        raise PgKerasError(
            f"{place.as_folder} was never allowed to {grantee}",
            "Give a location and a role from keras.locations.",
            SqlState.NO_OBJECT,
        )


def _create_marker(function: str) -> None:
    spi.query(f"CREATE OR REPLACE FUNCTION {function} RETURNS boolean LANGUAGE sql RETURN true")
    spi.query(f"ALTER FUNCTION {function} DEPENDS ON EXTENSION pgkeras")
    for grantee in _holders(function):  # default privileges may have opened it
        spi.query(f"REVOKE ALL ON FUNCTION {function} FROM {grantee}")


def _holders(function: str) -> list[str]:
    return list(spi.scalar("SELECT keras._holders(to_regprocedure($1))", (function, "text")))


def _revoke(grantee: str, place: Place) -> bool:
    """Whether it had any access there. A location that nobody has any more is forgotten."""
    had_access = False
    sql = "SELECT marker FROM keras_private.locations WHERE location = $1 FOR UPDATE"
    for row in spi.query(sql, (place.as_folder, "text")):
        function = f"keras_private.{spi.quote(row['marker'])}()"
        holders = _holders(function)
        had_access |= grantee in holders
        if set(holders) - {grantee}:
            spi.query(f"REVOKE ALL ON FUNCTION {function} FROM {grantee}")
        else:
            spi.query(f"DROP FUNCTION IF EXISTS {function}")
            spi.query(
                "DELETE FROM keras_private.locations WHERE marker = $1", (row["marker"], "text")
            )
    return had_access


def _require_safe_folder(place: Place) -> None:
    folder, data = Path(str(place)).resolve(), Path.cwd().resolve()
    if folder.is_relative_to(data) or data.is_relative_to(folder):
        raise PgKerasError(f"{place} overlaps the data directory", "Allow a folder of its own.")
    if not folder.is_dir():
        raise PgKerasError(f"folder {place} does not exist", "Make it first.", SqlState.NO_FILE)
