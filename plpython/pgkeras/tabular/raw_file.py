"""Raw rows in a file, since encoders must see them before any can be encoded."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import IO

import numpy as np

from pgkeras.tabular.columns import Raw

_BLOCK_BYTES = 1 << 19


class RawFile:
    def __init__(self, file: IO[bytes], width: int, check_cancel: Callable[[], None]) -> None:
        self._file, self._width, self._check_cancel = file, width, check_cancel
        self._runs: list[tuple[np.dtype[np.floating], int]] = []  # each source has its precision
        self.rows = 0

    def append(self, raw: Raw) -> None:
        before = self._runs.pop()[1] if self._runs and self._runs[-1][0] == raw.dtype else 0
        self._runs.append((raw.dtype, before + len(raw)))
        self._file.write(raw.data)
        self.rows += len(raw)

    def blocks(self) -> Iterator[tuple[slice, Raw]]:
        self._file.flush()
        row = offset = 0
        for dtype, count in self._runs:
            size, end = _BLOCK_BYTES // (self._width * dtype.itemsize) + 1, row + count
            while row < end:
                self._check_cancel()
                block = np.empty((min(size, end - row), self._width), dtype)
                if os.preadv(self._file.fileno(), [block.data], offset) != block.nbytes:
                    raise OSError("short read from a temporary file")
                yield slice(row, row + len(block)), block
                row, offset = row + len(block), offset + block.nbytes

    def columns(self, slots: Sequence[int]) -> Raw:
        return np.concatenate([block[:, slots] for _, block in self.blocks()])
