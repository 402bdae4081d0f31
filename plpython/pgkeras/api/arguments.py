"""Arguments that several functions of the `keras` schema take."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pgkeras.errors import PgKerasError, excerpt
from pgkeras.tabular.targets import Task

PROMOTIONS = ("always", "if_better", "never")


def choice(given: str | None, argument: str, allowed: Sequence[str]) -> str:
    """NULL means the first. Case, dashes and underscores do not matter."""
    if given is None:
        return allowed[0]
    for word in allowed:
        if _letters(word) == _letters(given):
            return word
    raise PgKerasError(
        f'unknown {argument} "{excerpt(given)}"', f"Use one of {', '.join(allowed)}."
    )


def wanted_task(given: str | None, *others: str) -> str | None:
    task = choice(
        given, "task", ("auto", "classification", *(task.value for task in Task), *others)
    )
    return None if task == "auto" else task


def json_object(text: str | None, argument: str, example: str) -> dict[str, Any]:
    try:
        value = {} if text is None else json.loads(text)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise PgKerasError(
            f"{argument} is not a JSON object: {excerpt(text)}", f"Write, for example, {example}."
        )
    return value


def flat_names(given: list[Any] | None, argument: str) -> list[str] | None:
    if given is not None and not all(isinstance(name, str) for name in given):
        raise PgKerasError(f"{argument} holds NULL or a nested array", "Write '{a, b}'.")
    return given


def in_range(value: float | None, argument: str, least: float, most: float) -> None:
    if value is not None and not least <= value <= most:
        raise PgKerasError(
            f"{argument} must be from {least} to {most}, not {value}",
            "Leave it out for the default.",
        )


def _letters(word: str) -> str:
    return re.sub(r"[\s_-]", "", word.lower())
