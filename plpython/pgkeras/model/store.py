"""Rows of fixed width in nameless files, which the kernel frees however their holders end."""

import io
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from pgkeras.model.specs import Layout


class Tier(Enum):
    """Where a part lies, by the name of the limit that it counts against."""

    MEMORY = "cache_memory"
    SPILL = "cache_disk"
    JOB = "job_disk"


class Runs(NamedTuple):
    """Stretches of consecutive rows."""

    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def between(cls, start: int, stop: int) -> "Runs":
        return cls(np.array([start]), np.array([stop - start]))

    @property
    def rows(self) -> int:
        return int(self.lengths.sum())

    @property
    def places(self) -> np.ndarray:
        """Where each one starts when they are laid end to end."""
        places: np.ndarray = np.cumsum(self.lengths) - self.lengths
        return places

    def row_numbers(self) -> np.ndarray:
        numbers = np.repeat((self.starts - self.places).astype(np.int32), self.lengths)
        numbers += np.arange(len(numbers), dtype=np.int32)
        return numbers


@dataclass
class Part:
    tier: Tier
    files: list[io.FileIO]  # one for each column
    rows: int = 0
    size: int = 0
    id: bytes = field(default_factory=lambda: os.urandom(8))


class RowStore:
    def __init__(self, row_bytes: Sequence[int], parts: Sequence[Part] = ()) -> None:
        self.row_bytes, self.parts = tuple(row_bytes), list(parts)

    @property
    def count(self) -> int:
        return sum(part.rows for part in self.parts)

    def read(self, column: int, start: int, stop: int, dtype: type | np.dtype[Any]) -> np.ndarray:
        """A matrix, which ends early if the rows do."""
        stop = min(stop, self.count)
        rows = np.empty((stop - start, self.row_bytes[column]), np.uint8)
        self.read_into(rows, column, Runs.between(start, stop))
        return rows.view(np.dtype(dtype))

    def read_into(self, target: np.ndarray, column: int, runs: Runs) -> None:
        width, first, places = self.row_bytes[column], 0, runs.places
        memory = target.reshape(-1).view(np.uint8).data
        for part in self.parts:
            starts = np.maximum(runs.starts, first)
            counts = np.minimum(runs.starts + runs.lengths, first + part.rows) - starts
            pieces = np.array([starts - first, counts, places + starts - runs.starts]).T
            reads, file = (pieces[counts > 0] * width).tolist(), part.files[column].fileno()
            if len(reads) > 1 and part.tier is not Tier.MEMORY:  # a disk serves many at once
                for offset, size, _ in reads:
                    os.posix_fadvise(file, offset, size, os.POSIX_FADV_WILLNEED)
            for offset, size, at in reads:
                if os.preadv(file, [memory[at : at + size]], offset) != size:
                    raise OSError("short read from a temporary file")
            first += part.rows


# From the part that is being filled, the bytes to add and the number of columns, to their place.
Room = Callable[[Part | None, int, int], Part]


class RowWriter(RowStore):
    def __init__(self, row_bytes: Sequence[int], room: Room, parts: Sequence[Part] = ()) -> None:
        """It goes on after those parts, which it leaves as they are."""
        super().__init__(row_bytes, parts)
        self._room = room
        self._filling: Part | None = None

    def append(self, *columns: np.ndarray) -> None:
        if not (size := sum(column.nbytes for column in columns)):
            return
        part = self._room(self._filling, size, len(columns))
        if part is not self._filling:
            self.parts.append(part)
            self._filling = part
        for file, column in zip(part.files, columns, strict=True):
            left = np.ascontiguousarray(column).reshape(-1).view(np.uint8).data
            while left:
                left = left[os.write(file.fileno(), left) :]
        part.rows += size // sum(self.row_bytes)
        part.size += size


class Dataset(RowStore):
    """Rows as a worker takes them: float32 values, in a column for each input and answer."""

    def __init__(self, layout: Layout, parts: Sequence[Part] = ()) -> None:
        self.layout, self.shapes = layout, (*layout.inputs, *layout.answers)
        super().__init__([4 * math.prod(shape) for shape in self.shapes], parts)
