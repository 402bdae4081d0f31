"""A uniform shuffle of any number of rows, through a file and in constant memory."""

import os
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np

from pgkeras.model.shapes import Floats

BLOCK_BYTES = 8 << 20


class RowSpool:
    """Takes rows and gives them back, shuffled if there is a generator.

    Rows are written in blocks, each shuffled. A block that is read takes the next few rows of each
    written one, as many as a draw without replacement gives it, and is shuffled again. Every order
    is equally likely, and no index of the rows is ever held.
    """

    def __init__(self, file: IO[bytes], random: np.random.Generator | None) -> None:
        self._file = file
        self._random = random
        self._pending: list[Floats] = []
        self._block_rows: list[int] = []
        self._row_bytes = 0
        self.rows = 0

    def append(self, columns: Sequence[Floats]) -> None:
        self._pending.append(np.hstack(columns))
        self._row_bytes = self._pending[0][0].nbytes
        self.rows += len(columns[0])
        if sum(rows.nbytes for rows in self._pending) >= BLOCK_BYTES:
            self._write_block()

    def windows(self, size: int) -> Iterator[Floats]:
        """All rows, `size` at a time."""
        self._write_block()
        self._file.flush()
        left = np.array(self._block_rows)
        ends = np.cumsum(left)
        step = size * max(1, BLOCK_BYTES // (size * self._row_bytes))
        for start in range(0, self.rows, step):
            block = np.empty((min(step, self.rows - start), self._row_bytes // 4), np.float32)
            if self._random is None:
                self._read(block, start)
            else:
                drawn = self._random.multivariate_hypergeometric(left, len(block))
                filled = 0
                for first, count in np.column_stack([ends - left, drawn])[drawn > 0].tolist():
                    self._read(block[filled : filled + count], first)
                    filled += count
                left -= drawn
            yield from self._shuffled(block, size)

    def _write_block(self) -> None:
        if self._pending:
            block = np.concatenate(self._pending)
            self._pending.clear()
            for rows in self._shuffled(block, len(block) // 8 + 1):
                self._file.write(rows.data)
            self._block_rows.append(len(block))

    def _shuffled(self, block: Floats, size: int) -> Iterator[Floats]:
        order = np.arange(len(block))
        if self._random:
            self._random.shuffle(order)
        return (block.take(order[at : at + size], axis=0) for at in range(0, len(block), size))

    def _read(self, into: Floats, first_row: int) -> None:
        if os.preadv(self._file.fileno(), [into.data], first_row * self._row_bytes) != into.nbytes:
            raise OSError("short read from a temporary file")
