"""Runs our own code with the extension's rights, which alone reach the tables of models."""

import os
from collections.abc import Callable
from typing import TypeVar

from pgkeras.db import spi
from pgkeras.db.boundary import sql_function
from pgkeras.errors import PgKerasError, SqlState

T = TypeVar("T")

_waiting: dict[str, Callable[[], None]] = {}


def as_owner(action: Callable[[], T], writes: bool = False) -> T:
    """The caller's rights must have been checked. `action` must run nothing that a user wrote."""
    ticket, results = os.urandom(16).hex(), list[T]()
    _waiting[ticket] = lambda: results.append(action())
    try:
        spi.query(f"SELECT keras._{'write' if writes else 'read'}_as_owner($1)", (ticket, "text"))
    finally:
        _waiting.pop(ticket, None)
    return results[0]


@sql_function(needs=None)
def redeem(ticket: str) -> None:
    if ticket not in _waiting:
        raise PgKerasError("invalid ticket", "This function is internal.", SqlState.NO_PRIVILEGE)
    _waiting.pop(ticket)()
