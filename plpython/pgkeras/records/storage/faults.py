"""Errors that every kind of storage has."""

from pgkeras.errors import PgKerasError, SqlState
from pgkeras.records.places import Place


def missing(place: Place) -> PgKerasError:
    return PgKerasError(f"{place} does not exist", "Check the location.", SqlState.NO_FILE)


def exists_already(place: Place) -> PgKerasError:
    return PgKerasError(
        f"{place} already exists",
        "An export never overwrites. Choose another location.",
        SqlState.DUPLICATE_FILE,
    )
