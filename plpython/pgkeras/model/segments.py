"""The nodes of a cluster, and the parts of datasets that they hold."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pgkeras.model.specs import Layout
from pgkeras.model.store import Dataset, Runs

_STRIPE_BYTES = 1 << 16
_LEAST_STRIPES = 64  # of a shard, so that rows in label order give each one every label
_BLOCK_BYTES = 8 << 20


@dataclass(frozen=True)
class Segment:
    number: int
    node_id: str
    hostname: str
    cores: int
    gpus: int
    memory: int

    @property
    def room_for_rows(self) -> int:
        return self.memory // 4

    def __str__(self) -> str:
        return f"segment {self.number} on {self.hostname}"


@dataclass(frozen=True)
class Shard:
    """Every `count`th stripe of a dataset's rows. It travels in place of them."""

    source: tuple[tuple[bytes, int], ...]  # the dataset's parts
    layout: Layout
    index: int
    count: int

    @classmethod
    def split(cls, dataset: Dataset, count: int) -> list["Shard"]:
        """Gives fewer if there are fewer rows."""
        source = tuple((part.id, part.rows) for part in dataset.parts)
        count = min(count, dataset.count)
        return [cls(source, dataset.layout, index, count) for index in range(count)]

    @property
    def rows(self) -> int:
        rounds, rest = divmod(self._total, self._stripe * self.count)
        return rounds * self._stripe + min(self._stripe, max(0, rest - self.index * self._stripe))

    def blocks(self) -> Iterator[Runs]:
        stripe, step = self._stripe, self._stripe * self.count
        span = step * (_BLOCK_BYTES // (stripe * self._row_bytes) + 1)
        for first in range(self.index * stripe, self._total, span):
            starts = np.arange(first, min(first + span, self._total), step)
            yield Runs(starts, np.minimum(stripe, self._total - starts))

    @property
    def _total(self) -> int:
        return sum(rows for _, rows in self.source)

    @property
    def _row_bytes(self) -> int:
        return sum(Dataset(self.layout).row_bytes)

    @property
    def _stripe(self) -> int:
        most = self._total // (_LEAST_STRIPES * self.count)
        return max(1, min(_STRIPE_BYTES // self._row_bytes, most))
