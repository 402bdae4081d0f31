"""Consecutive records, on their way from a decoder or to an encoder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pgkeras.errors import PgKerasError, SqlState

NO_QID = np.iinfo(np.int64).min
MEND = "Mend the record, or check the content type."


class Ragged(NamedTuple):
    """Rows of any length, end to end. With indices, from 0, they are a sparse matrix."""

    bounds: np.ndarray  # row i lies between bounds[i] and bounds[i + 1]
    values: np.ndarray
    indices: np.ndarray | None = None

    @classmethod
    def of_lengths(cls, lengths: Any, values: np.ndarray, indices: Any = None) -> "Ragged":
        return cls(np.r_[0, np.cumsum(lengths, dtype=np.int64)], values, indices)

    @classmethod
    def without_zeros(cls, matrix: np.ndarray) -> "Ragged":
        kept = matrix != 0
        return cls.of_lengths(kept.sum(axis=1), matrix[kept], np.nonzero(kept)[1])

    @property
    def row_numbers(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.bounds) - 1), np.diff(self.bounds))

    def part(self, start: int, stop: int) -> "Ragged":
        bounds = self.bounds[start : stop + 1]
        cells = slice(bounds[0], bounds[-1])
        indices = None if self.indices is None else self.indices[cells]
        return Ragged(bounds - bounds[0], self.values[cells], indices)

    def ordered(self) -> "Ragged":
        """With ascending indices, and the last value of one that is repeated."""
        assert self.indices is not None
        rows = self.row_numbers
        if (np.diff(keys := rows << 32 | self.indices) > 0).all():
            return self
        order = np.argsort(keys, kind="stable")
        kept = order[np.r_[np.diff(keys[order]) > 0, True]]
        lengths = np.bincount(rows[kept], minlength=len(self.bounds) - 1)
        return Ragged.of_lengths(lengths, self.values[kept], self.indices[kept])

    def dense(self, width: int) -> np.ndarray:
        matrix = np.zeros((len(self.bounds) - 1, width), self.values.dtype)
        matrix[self.row_numbers, self.indices] = self.values
        return matrix


@dataclass
class Records:
    """NaN stands for a missing number. What a format lacks is None."""

    count: int
    width: int | None = None
    features: np.ndarray | Ragged | None = None
    labels: np.ndarray | Ragged | None = None  # a matrix, or sets of any size
    label_texts: list[str | None] | None = None
    weights: np.ndarray | None = None
    qids: np.ndarray | None = None
    fields: list[str] | None = None  # JSON objects, in place of all the others
    texts: dict[int, list[str | None]] = field(default_factory=dict)  # of Format.text_columns
    lines: np.ndarray | None = None  # where each record starts, if a later step may refuse it

    @property
    def label_kind(self) -> str:
        if self.labels is None:
            return "no labels" if self.label_texts is None else "text labels"
        return (
            "label sets"
            if isinstance(self.labels, Ragged)
            else f"labels of size {self.labels.shape[1]}"
        )

    def parts(self, size: int) -> Iterator["Records"]:
        for start in range(0, self.count, size):
            stop = min(start + size, self.count)
            sliced = {
                name: value.part(start, stop) if isinstance(value, Ragged) else value[start:stop]
                for name, value in vars(self).items()
                if isinstance(value, Ragged | np.ndarray | list)
            }
            texts = {at: column[start:stop] for at, column in self.texts.items()}
            yield replace(self, count=stop - start, texts=texts, **sliced)  # type: ignore[arg-type]


class OutColumn(NamedTuple):
    name: str
    slots: slice | int  # of the numbers, or else its place among the texts
    is_array: bool = False
    is_single: bool = False


@dataclass
class Outgoing:
    count: int
    labels: Sequence[OutColumn]
    features: Sequence[OutColumn]
    numbers: np.ndarray  # those of the labels come first
    texts: Sequence[list[str | None]]

    def part(self, start: int, stop: int) -> "Outgoing":
        texts = [column[start:stop] for column in self.texts]
        return replace(self, count=stop - start, numbers=self.numbers[start:stop], texts=texts)

    def values(self, column: OutColumn) -> np.ndarray | list[str | None]:
        """Numbers are a matrix, in the precision that they had."""
        if isinstance(column.slots, int):
            return self.texts[column.slots]
        matrix = self.numbers[:, column.slots]
        return matrix.astype(np.float32, copy=False) if column.is_single else matrix

    def matrix(self, columns: Sequence[OutColumn]) -> np.ndarray:
        """The numbers of all labels, or of all features."""
        spans = [column.slots for column in columns if isinstance(column.slots, slice)]
        matrix = self.numbers[:, spans[0].start : spans[-1].stop] if spans else self.numbers[:, :0]
        is_single = all(column.is_single for column in columns)
        return matrix.astype(np.float32, copy=False) if is_single else matrix


def malformed(fault: str, place: str, hint: str = MEND) -> PgKerasError:
    return PgKerasError(f"{place}: {fault}", hint, SqlState.BAD_DATA)
