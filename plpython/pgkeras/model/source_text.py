"""Tells a query from the name of a table, for the server and its clients alike."""

import re

_QUERY = re.compile(r"\s*(\(|--|/\*|(select|with|values|table)[\s(*])", re.IGNORECASE)
_ENDING = re.compile(r";[\s;]*(--[^\n'\"]*\s*)*$")


def as_subquery(text: str) -> str | None:
    return f"(\n{_ENDING.sub('', text)}\n)" if _QUERY.match(text) else None
