"""Finds the narrowest type that all the texts of a column spell."""

from collections import Counter
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from pgkeras.errors import PgKerasError, excerpt

MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "?", "-")

_SIGN, _SPACES = "[-+\u2212]?", " \u00a0\u202f'"
_TIME = r"\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?"
_ZONE = r" ?(z|utc|[-+]\d\d(:?\d\d)?)"
_DAY, _MONTH, _YEAR = r"(0?[1-9]|[12]\d|3[01])", "(0?[1-9]|1[0-2])", r"(\d\d)?\d\d"
_NAMED = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?)"
)
_PLAIN_DATE = (
    rf"\d{{4}}[-/.]{_MONTH}[-/.]{_DAY}|{_DAY}[- ]{_NAMED}[- ]{_YEAR}|{_NAMED} {_DAY},? \d{{4}}"
)
_DATES = {
    "DMY": rf"{_PLAIN_DATE}|{_DAY}[-/]{_MONTH}[-/]{_YEAR}|{_DAY}\.{_MONTH}\.\d{{4}}",
    "MDY": rf"{_PLAIN_DATE}|{_MONTH}[-/]{_DAY}[-/]{_YEAR}",
}
_WHOLE = r"(0|[1-9]\d{0,%d})([.,]0)?"  # as pandas writes a column that has gaps


def _number(mark: str, group: str) -> str:
    whole = rf"(0|[1-9]\d*|[1-9]\d{{0,2}}([{group}{_SPACES}]\d{{3}})+)"
    return rf"{_SIGN}(({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?|inf(inity)?)"


_PATTERNS = {
    "boolean": "true|false|yes|no",
    "integer": _SIGN + _WHOLE % 8,
    "bigint": _SIGN + _WHOLE % 17,
    "numeric": _SIGN + _WHOLE % 999,
    ".": _number(".", ","),
    ",": _number(",", "."),
    "time": _TIME,
    "plain date": rf"({_PLAIN_DATE})([ t]{_TIME}({_ZONE})?)?",
    **{order: rf"({date})([ t]{_TIME}({_ZONE})?)?" for order, date in _DATES.items()},
}
_TRAITS = {
    "time": r"\d:\d",
    "zone": rf"{_TIME}{_ZONE}$",
    "fraction.": r"[.ei]",
    "fraction,": "[,ei]",
    "long": r"(\d\D?){16}",
}


class ColumnSurvey:
    def __init__(self, name: str, missing: Sequence[str]) -> None:
        self.name, self._missing = name, pa.array(missing, pa.string())
        self.spellings = set(_PATTERNS)
        self.markers: set[str] = set()  # of missing values, which it has
        self.example: str | None = None
        self._traits: set[str] = set()
        self._counts = Counter[str]()
        self._first_word: str | None = None

    def see(self, texts: pa.ChunkedArray) -> None:
        """They are trimmed, and NULL where they were empty."""
        values = pc.unique(texts).drop_null()
        is_marker = pc.is_in(values, self._missing)
        self.markers.update(values.filter(is_marker).to_pylist())
        if not len(values := values.filter(pc.invert(is_marker))):
            return
        self.example = self.example or values[0].as_py()
        self.spellings = {name for name in self.spellings if pc.all(_spell(values, name)).as_py()}
        for name, pattern in _TRAITS.items() if self.spellings else ():
            if name not in self._traits and pc.any(_find(values, pattern)).as_py():
                self._traits.add(name)
        self._counts["all"] += len(values)
        if not self.spellings:
            words = values.filter(pc.invert(_find(values, r"^\W{0,2}[\d.,]+\W{0,2}$")))
            self._counts["words"] += len(words)
            odd = words if len(words) else values.filter(pc.invert(_spell(values, ".")))
            self._first_word = self._first_word or (odd[0].as_py() if len(odd) else None)

    @property
    def decimals(self) -> set[str]:
        """The marks under which it is a number that has some mark."""
        return set() if "numeric" in self.spellings else self.spellings & {".", ","}

    @property
    def date_orders(self) -> set[str]:
        return set() if "plain date" in self.spellings else self.spellings & set(_DATES)

    @property
    def note(self) -> str | None:
        if (
            self.spellings
            or not self._first_word
            or 10 * self._counts["words"] > self._counts["all"]
        ):
            return None
        return (
            f'column {self.name} is text, since "{excerpt(self._first_word)}" is no plain number.'
        )

    def sql_type(self, decimal: str, order: str) -> str:
        if self.example is None:
            return "text"
        if plain := [
            n for n in ("boolean", "integer", "bigint", "numeric", "time") if n in self.spellings
        ]:
            return plain[0]
        if decimal in self.spellings:
            if f"fraction{decimal}" in self._traits:
                return "double precision"
            return "numeric" if "long" in self._traits else "bigint"
        if order in self.spellings:
            has_time, has_zone = (trait in self._traits for trait in ("time", "zone"))
            return "timestamptz" if has_zone else "timestamp" if has_time else "date"
        return "text"


def agreed(
    columns: Sequence[ColumnSurvey], facet: str, presumed: str | None, hint: str
) -> str | None:
    """The one way of writing decimals or dates that suits every column which could be such."""
    telling = [column for column in columns if column.example and getattr(column, facet)]
    ways: set[str] = set.intersection(*(getattr(c, facet) for c in telling)) if telling else set()
    if len(ways) == 1 or not telling or presumed in ways:
        return presumed if presumed in ways or not telling else ways.pop()
    column = telling[0]
    fault = "can be read in two ways" if ways else "is written unlike another column"
    raise PgKerasError(f'"{excerpt(column.example)}" in column {column.name} {fault}', hint)


def as_plain_number(texts: pa.ChunkedArray, decimal: str, is_whole: bool) -> pa.ChunkedArray:
    if is_whole and pc.any(_find(texts, "[.,]0$")).as_py():
        texts = pc.replace_substring_regex(texts, "[.,]0$", "")
    group = "," if decimal == "." else "."
    if not pc.any(_find(texts, f"[,{group}{_SPACES}\u2212]")).as_py():
        return texts
    texts = pc.replace_substring_regex(texts, f"[{group}{_SPACES}]", "")
    return pc.replace_substring(pc.replace_substring(texts, ",", "."), "\u2212", "-")


def _spell(values: pa.Array, name: str) -> pa.Array:
    return _find(values, f"^({_PATTERNS[name]})$")


def _find(values: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(values, pattern, ignore_case=True)
