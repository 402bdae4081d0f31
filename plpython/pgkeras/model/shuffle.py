"""A uniform shuffle of any number of rows, through a file and in constant memory."""

import os
from collections.abc import Iterator
from typing import IO

import numpy as np

from pgkeras.model.specs import Floats


class RowSpool:
    """Takes chunks of rows and gives them back in windows, shuffled if there is a generator.

    Each chunk is shuffled as it is written. A window then takes the next few rows of each chunk,
    as many as a draw without replacement gives it, and is shuffled again. Every order is equally
    likely, and no index of the rows is ever held.
    """

    def __init__(self, file: IO[bytes], random: np.random.Generator | None) -> None:
        self._file = file
        self._random = random
        self._chunk_rows: list[int] = []
        self._width = 0
        self.rows = 0

    def append(self, chunk: Floats) -> None:
        self._file.write(self._shuffled(chunk).data)
        self._chunk_rows.append(len(chunk))
        self._width = chunk.shape[1]
        self.rows += len(chunk)

    def windows(self, size: int) -> Iterator[Floats]:
        self._file.flush()
        left = np.array(self._chunk_rows)
        ends = np.cumsum(left)
        for start in range(0, self.rows, size):
            window = np.empty((min(size, self.rows - start), self._width), np.float32)
            if self._random is None:
                self._read(window, start)
            else:
                drawn = self._random.multivariate_hypergeometric(left, len(window))
                filled = 0
                for first, count in np.column_stack([ends - left, drawn])[drawn > 0].tolist():
                    self._read(window[filled : filled + count], first)
                    filled += count
                left -= drawn
            yield self._shuffled(window)

    def _shuffled(self, rows: Floats) -> Floats:
        if self._random is None:
            return rows
        return rows.take(self._random.permutation(len(rows)), axis=0)

    def _read(self, into: Floats, first_row: int) -> None:
        if os.preadv(self._file.fileno(), [into.data], first_row * self._width * 4) != into.nbytes:
            raise OSError("short read from a temporary file")
