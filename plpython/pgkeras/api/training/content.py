"""Looks at the first values of text and bytea columns, to find prose and images."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pgkeras.db import spi
from pgkeras.db.pictures import facts_of
from pgkeras.db.relations import Source, SourceColumn
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.model.shapes import Shape
from pgkeras.tabular import words
from pgkeras.tabular.columns import Column, Form

_TEXT_ROWS, _TEXT_CHARACTERS = 500, 20_000
_LEAST_TEXTS = 20
_PICTURES = 32
_LONGEST_SIDE, _SHORTEST_SIDE = 64, 8
_MOST_SIDE = 1024
_SIZED = re.compile(r"(?i)image\s*\(\s*(\d{1,4})\s*,\s*(\d{1,4})\s*(?:,\s*([13])\s*)?\)")
_SIGNATURE = re.compile(rb"\xff\xd8\xff|\x89PNG|RIFF....WEBP", re.DOTALL)


def sized_encoder(word: str) -> tuple[str, Shape | None]:
    """'image(96, 128)' is an image with that height and width, and perhaps a number of channels."""
    if not (sized := _SIZED.fullmatch(word.strip())):
        return word, None
    shape = tuple(int(size) for size in sized.groups() if size)
    if not all(0 < size <= _MOST_SIDE for size in shape):
        raise PgKerasError(
            f'invalid encoder "{excerpt(word)}"', f"Give sides from 1 to {_MOST_SIDE}."
        )
    return "image", shape


class Content:
    def __init__(self, source: Source, texts: Sequence[SourceColumn]) -> None:
        """One query serves all those text columns."""
        self._source = source
        self._texts = {column.name: list[str]() for column in texts}
        if texts:
            selected = ", ".join(f"{_start_of(column)} AS c{at}" for at, column in enumerate(texts))
            for rows in spi.stream(f"SELECT {selected} FROM {source.sql} LIMIT {_TEXT_ROWS}"):
                for at, sample in enumerate(self._texts.values()):
                    sample += filter(None, (row[f"c{at}"] for row in rows))

    def is_prose(self, column: SourceColumn) -> bool:
        return column.name in self._texts and words.is_prose(self._sample(column))

    def prose(self, column: SourceColumn) -> Column:
        shape = (words.room_for_words(self._sample(column)),)
        return Column(column.name, Form.PROSE, "text", shape)

    def holds_pictures(self, column: SourceColumn) -> bool:
        return column.type.builtin == "bytea" and any(
            _SIGNATURE.match(start)
            for start in self._values(column, f"pg_catalog.substr({column.sql}, 1, 12)", _PICTURES)
        )

    def pictures(self, column: SourceColumn, wanted: Shape | None) -> Column:
        """By default, of their usual proportions, and no larger than a CPU can train on."""
        shape = wanted or ()
        if len(shape) < 3:
            found = [facts_of([data])[0] for data in self._values(column, column.sql, _PICTURES)]
            if not (facts := list(filter(None, found))):
                raise PgKerasError(
                    f'column "{column.name}" starts with no JPEG, PNG or WebP image',
                    "Store the bytes of such files, or leave the column out.",
                    SqlState.BAD_DATA,
                )
            sides = np.median([(f.height, f.width) for f in facts], axis=0)
            sides = (sides * min(1, _LONGEST_SIDE / sides.max())).round().clip(_SHORTEST_SIDE)
            shape = (*(shape or map(int, sides)), 3 if any(f.has_colour for f in facts) else 1)
        return Column(column.name, Form.IMAGE, "bytea", shape)

    def _sample(self, column: SourceColumn) -> list[str]:
        sample = self._texts.get(column.name)
        if sample is None or (len(sample) < _LEAST_TEXTS and self._source.table):  # mostly NULL
            sample = self._texts[column.name] = list(
                self._values(column, _start_of(column), _TEXT_ROWS)
            )
        return sample

    def _values(self, column: SourceColumn, sql: str, count: int) -> Iterator[Any]:
        rows = f"FROM {self._source.sql} WHERE {column.sql} IS NOT NULL LIMIT {count}"
        return (row["value"] for row in spi.each_row(f"SELECT {sql} AS value {rows}"))


def _start_of(column: SourceColumn) -> str:
    return f"pg_catalog.substr({column.sql}::pg_catalog.text, 1, {_TEXT_CHARACTERS})"
