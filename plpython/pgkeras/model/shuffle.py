"""A uniform shuffle of any number of rows, through files and in constant memory."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from pgkeras.model.shapes import Floats
from pgkeras.model.store import RowWriter, Runs

BLOCK_BYTES = 8 << 20
MOST_MERGED = 512  # more runs at once would each give too few bytes for a disk


class RowSpool:
    """Takes rows and gives them back, shuffled if there is a generator.

    Rows are written in runs, each shuffled. A block that is read takes the next few rows of each
    run, as many as a draw without replacement gives it, and is shuffled again. Every order is
    equally likely, and no index of the rows is ever held.
    """

    def __init__(
        self,
        new_store: Callable[[Sequence[int]], RowWriter],
        random: np.random.Generator | None,
        check_cancel: Callable[[], None],
    ) -> None:
        self._new_store, self._random, self._check_cancel = new_store, random, check_cancel
        self._pending: list[Floats] = []
        self._run_rows: list[int] = []
        self.rows = 0

    def append(self, columns: Sequence[Floats]) -> None:
        self._pending.append(np.hstack(columns))
        if not self.rows:
            self._store = self._new_store([self._pending[0][0].nbytes])
        self.rows += len(columns[0])
        if sum(rows.nbytes for rows in self._pending) >= BLOCK_BYTES:
            self._write_run()

    def windows(self, size: int) -> Iterator[Floats]:
        """All rows, `size` at a time."""
        self._write_run()
        lengths = np.array(self._run_rows)
        runs = Runs(np.cumsum(lengths) - lengths, lengths)
        while self._random and len(runs.starts) > MOST_MERGED:
            runs = self._merge_some(runs)
        return self._merged(runs, size)

    def _merge_some(self, runs: Runs) -> Runs:
        """Into one, at the end of the store."""
        count = min(MOST_MERGED, len(runs.starts) - MOST_MERGED + 1)
        some, start = Runs(runs.starts[:count], runs.lengths[:count]), self._store.count
        for rows in self._merged(some, BLOCK_BYTES // 8 // self._store.row_bytes[0] + 1):
            self._check_cancel()
            self._store.append(rows)
        return Runs(np.r_[runs.starts[count:], start], np.r_[runs.lengths[count:], some.rows])

    def _merged(self, runs: Runs, size: int) -> Iterator[Floats]:
        (row_bytes,), total = self._store.row_bytes, runs.rows
        left, ends = runs.lengths.copy(), runs.starts + runs.lengths
        step = size * max(1, BLOCK_BYTES // (size * row_bytes))
        for start in range(0, total, step):
            block = np.empty((min(step, total - start), row_bytes // 4), np.float32)
            if self._random is None:
                self._store.read_into(block, 0, Runs.between(start, start + len(block)))
            else:
                drawn = self._random.multivariate_hypergeometric(left, len(block))
                self._store.read_into(block, 0, Runs(ends - left, drawn))
                left -= drawn
            yield from self._shuffled(block, size)

    def _write_run(self) -> None:
        if self._pending:
            block = np.concatenate(self._pending)
            self._pending.clear()
            for rows in self._shuffled(block, len(block) // 8 + 1):
                self._store.append(rows)
            self._run_rows.append(len(block))

    def _shuffled(self, block: Floats, size: int) -> Iterator[Floats]:
        order = np.arange(len(block))
        if self._random:
            self._random.shuffle(order)
        return (block.take(order[at : at + size], axis=0) for at in range(0, len(block), size))
