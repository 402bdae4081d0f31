"""Runs our own code inside a SQL function, for that function's rights or its snapshot."""

import os
from collections.abc import Callable
from typing import TypeVar

from pgkeras.db import spi
from pgkeras.db.boundary import sql_function
from pgkeras.errors import PgKerasError, SqlState

T = TypeVar("T")

_waiting: dict[str, Callable[[], None]] = {}


def as_owner(action: Callable[[], T], writes: bool = False) -> T:
    """With the extension's rights, which alone reach the tables of models.

    The caller's rights must have been checked. `action` must run nothing that a user wrote.
    """
    return _inside(f"_{'write' if writes else 'read'}_as_owner", action)


def in_one_snapshot(action: Callable[[], T]) -> T:
    """With the caller's rights. `action` only reads, and its errors come out as they are."""

    def outcome() -> T | Exception:
        try:
            return action()
        except Exception as error:
            return error

    if isinstance(result := _inside("_in_one_snapshot", outcome), Exception):
        raise result
    return result


def _inside(function: str, action: Callable[[], T]) -> T:
    ticket, results = os.urandom(16).hex(), list[T]()
    _waiting[ticket] = lambda: results.append(action())
    try:
        spi.query(f"SELECT keras.{function}($1)", (ticket, "text"))
    finally:
        _waiting.pop(ticket, None)
    return results[0]


@sql_function(needs=None)
def redeem(ticket: str) -> None:
    if ticket not in _waiting:
        raise PgKerasError("invalid ticket", "This function is internal.", SqlState.NO_PRIVILEGE)
    _waiting.pop(ticket)()
