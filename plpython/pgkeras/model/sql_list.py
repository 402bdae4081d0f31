"""Splits a comma-separated list of SQL expressions."""

import re

from pgkeras.errors import PgKerasError, excerpt

_TOKEN = re.compile(
    r"""
    (?P<quoted> "[^"]*" | [eE]'(?:[^'\\]|\\.|'')*+' | '[^']*' )
    | (?P<word> \w[\w$]* )
    | (?P<refused> ["';$] | -- | /\* )
    | .
    """,
    re.VERBOSE | re.DOTALL,
)
_CLOSERS = {"(": ")", "[": "]"}


def split_list(text: str | None, argument: str) -> list[str]:
    """Each item is balanced and has no comment or semicolon, so it cannot leave its parentheses."""
    invalid = PgKerasError(
        f"invalid list '{excerpt(text or '')}' in {argument}",
        "Give columns or expressions between commas, with no comment, semicolon or dollar quote.",
    )
    items, open_brackets = [list[str]()], list[str]()
    for match in _TOKEN.finditer(text or ""):
        token = match[0]
        if token in _CLOSERS:
            open_brackets.append(_CLOSERS[token])
        elif match["refused"] or (token in (")", "]") and open_brackets[-1:] != [token]):
            raise invalid
        elif token in (")", "]"):
            open_brackets.pop()
        if token == "," and not open_brackets:
            items.append([])
        else:
            items[-1].append(token)
    stripped = ["".join(item).strip() for item in items]
    if open_brackets or not all(stripped):
        raise invalid
    return stripped
