"""A dataset in a worker: mapped without a copy if it is all in memory, and else streamed."""

import gc
import mmap
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np

from pgkeras.engine.worker.backend import backend
from pgkeras.model.shapes import Floats, Shape
from pgkeras.model.store import Dataset, RowStore, Runs, Tier
from pgkeras.model.windows import Window, rows_per_window

_MOST_MAPPED_ROWS = 2**31 - 1  # the loop numbers them as int32
_READER = ThreadPoolExecutor(1)  # not a generator's own, whose end could deadlock on the join

_shared: WeakSet[mmap.mmap | RowStore] = WeakSet()


class Sides(NamedTuple):
    inputs: list[Any]
    answers: list[Any]


class Rows:
    def __init__(self, dataset: Dataset) -> None:
        _shared.add(dataset)
        self._dataset, self.layout, self.count = dataset, dataset.layout, dataset.count
        self.window_rows = rows_per_window(sum(dataset.row_bytes))
        self._buffers: list[list[Floats]] = []
        self._whole: Sides | None = None
        (first, *others) = dataset.parts
        if first.tier is Tier.MEMORY and not others and self.count <= _MOST_MAPPED_ROWS:
            files = zip(first.files, dataset.shapes, strict=True)
            try:
                self._whole = self._placed([_map(file.fileno(), shape) for file, shape in files])
            except Exception as error:  # rows that a GPU has no room for are streamed
                if not backend.is_out_of_memory(error):
                    raise
        elif self.count <= self.window_rows:
            everything = Runs.between(0, self.count)
            self._whole = self._placed(self._fill(self._buffer(self.count), everything))

    def between(self, start: int, stop: int) -> Sides:
        if self._whole:
            return Sides(*([x[start:stop] for x in side] for side in self._whole))
        return self.take(Runs.between(start, stop))

    def take(self, runs: Runs) -> Sides:
        """On the host."""
        columns = [np.empty((runs.rows, *shape), np.float32) for shape in self._dataset.shapes]
        return self._sides(self._fill(columns, runs))

    def target_pieces(self, output: int) -> Iterator[Floats]:
        column, size = len(self.layout.inputs) + output, self.window_rows
        for start in range(0, self.count, size):
            yield self._dataset.read(column, start, start + size, np.float32)

    def arranged(self, windows: Iterator[Window], span: int) -> Iterator[tuple[Sides, np.ndarray]]:
        """For each window, columns and the order in which to take their rows."""
        if self._whole:
            for window in windows:
                yield self._whole, window.runs.row_numbers()[window.order]
            return
        if not self._buffers or len(self._buffers[0][0]) != span:
            self._buffers = [self._buffer(span), self._buffer(span)]
        buffers = cycle(self._buffers)

        def load() -> tuple[list[Floats], np.ndarray] | None:
            window = next(windows, None)
            return window and (self._fill(next(buffers), window.runs), window.order)

        coming = _READER.submit(load)
        while loaded := coming.result():
            coming = _READER.submit(load)
            yield self._placed(loaded[0]), loaded[1]

    def _buffer(self, rows: int) -> list[Floats]:
        """Aligned as back ends need it, to use it without a copy."""
        columns = zip(self._dataset.row_bytes, self._dataset.shapes, strict=True)
        return [_floats(mmap.mmap(-1, rows * size, mmap.MAP_PRIVATE), s) for size, s in columns]

    def _fill(self, columns: list[Floats], runs: Runs) -> list[Floats]:
        for at, column in enumerate(columns):
            self._dataset.read_into(column, at, runs)
        return columns

    def _placed(self, columns: Sequence[Floats]) -> Sides:
        return self._sides(backend.place(columns))

    def _sides(self, columns: list[Any]) -> Sides:
        split = len(self.layout.inputs)
        return Sides(columns[:split], columns[split:])


def release_all() -> bool:
    """Whether a finished job's files are let go.

    Tracing leaves cycles that can refer to rows, and a failed XLA compilation keeps them for good.
    """
    if _shared:
        gc.collect()
    return not _shared


def _map(descriptor: int, shape: Shape) -> Floats:
    """Back ends want arrays that can be written, but a write must never reach the cache."""
    _shared.add(memory := mmap.mmap(descriptor, 0, access=mmap.ACCESS_COPY))
    return _floats(memory, shape)


def _floats(memory: mmap.mmap, shape: Shape) -> Floats:
    return np.frombuffer(memory, np.float32).reshape(-1, *shape)
