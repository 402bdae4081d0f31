"""Draws the held-out rows, and keeps a mark for each row in a store."""

from collections.abc import Iterator

import numpy as np

from pgkeras.db import spi
from pgkeras.engine.lease import Lease
from pgkeras.model.store import RowStore
from pgkeras.tabular import splitting
from pgkeras.tabular.columns import Doubles, Mask

_HELD_OUT = 0.1
_LEAST_HELD_OUT = 25  # rows, while that is at most a fifth
_ROWS_PER_BLOCK = 1 << 16


def default_fraction(rows: int) -> float:
    return float(np.clip(_LEAST_HELD_OUT / rows, _HELD_OUT, 2 * _HELD_OUT))


def stored_traits(
    lease: Lease, blocks: Iterator[tuple[splitting.Hashes, Doubles]]
) -> splitting.Traits:
    """A split goes through them several times."""
    store = lease.new_store([8, 8])
    for hashes, values in blocks:
        store.append(hashes, values)

    def read() -> Iterator[tuple[splitting.Hashes, Doubles]]:
        for start in range(0, store.count, _ROWS_PER_BLOCK):
            spi.check_cancel()
            rows = start, start + _ROWS_PER_BLOCK
            yield store.read(0, *rows, np.uint64)[:, 0], store.read(1, *rows, np.float64)[:, 0]

    return splitting.Traits(store.count, read)


class HeldOut:
    """The rows that the masks mark, and all from `first_held` on."""

    def __init__(self, lease: Lease, masks: Iterator[Mask], first_held: int, rows: int) -> None:
        writer, self._first_held, self.count = lease.new_store([1]), first_held, rows - first_held
        for mask in masks:
            writer.append(mask)
            self.count += int(mask.sum())
        self._marks: RowStore = writer

    def between(self, start: int, stop: int) -> Mask:
        """Those rows are all of one source."""
        if start < self._marks.count:
            return self._marks.read(0, start, stop, bool)[:, 0]
        return np.full(stop - start, start >= self._first_held)
