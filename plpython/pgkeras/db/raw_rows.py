"""A source's raw rows, read once or found in the cache, to be gone through any number of times."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import cast

import numpy as np

from pgkeras.db import spi
from pgkeras.db.cache import Loading, Purpose, cannot_cache, read_through_cache
from pgkeras.db.relations import Source
from pgkeras.engine.lease import Lease
from pgkeras.engine.ledger import Group
from pgkeras.model.store import RowStore, RowWriter, Runs
from pgkeras.tabular.columns import Column, Form, Raw, Reading, Vocabulary

Field = tuple[Column, int | None]  # with the number of characters that its texts keep

_MOST_READ_BYTES = 16 << 20
_READ_BY_SETTINGS = (Form.MOMENT, Form.TIME, Form.INTERVAL)  # from text, which may even say 'now'


class RawRows:
    def __init__(
        self,
        lease: Lease,
        source: Source,
        readings: Sequence[Reading],
        report: Callable[[int], None] = lambda _: None,
        purpose: Purpose = Purpose.USE,
    ) -> None:
        """Reads only those of the readings' columns that no cached group has."""
        self._source, self._report = source, report
        self._fields = list(dict.fromkeys(f for reading in readings for f in _fields(reading)))
        table, names = source.table, []
        for column, _ in self._fields:
            found = source.find(column.name, "needed by the model")
            names.append(found.name)
            if column.form in _READ_BY_SETTINGS and found.type.category == "S":
                if purpose is not Purpose.USE:
                    raise cannot_cache(source.title, f'column "{found.name}" holds times as text')
                table = None
        self._groups = read_through_cache(lease, table, names, self._load, purpose)
        self.count = self._groups[0].total_rows

    def reader(self, reading: Reading) -> Callable[[int], Iterator[Raw]]:
        """Gives blocks of so many rows. The reading's vocabularies take in the texts at once."""
        places = defaultdict[Hashable, list[int]](list)  # a feature may also be the time_column
        for place, wanted in enumerate(_fields(reading)):
            places[wanted].append(place)
        sources, recodings = [], []
        for group in self._groups:
            held, theirs, ours = _reading(group), list[int](), list[int]()
            for at, (field, texts) in enumerate(zip(group.columns, _texts(group), strict=True)):
                for place in places.pop(field, ()):
                    theirs += range(held.width)[held.spans[at]]
                    ours += range(reading.width)[reading.spans[place]]
                    vocabulary = reading.vocabularies[place]
                    if vocabulary is not None and (codes := vocabulary.codes_of(texts)):
                        recodings.append((reading.spans[place], np.array(codes, np.float32)))
            if ours:
                dtype = np.dtype(f"f{group.store.row_bytes[0] // held.width}")
                sources.append((group.store, dtype, _compact(theirs), _compact(ours)))
        dtype = np.result_type(*(source[1] for source in sources))
        is_as_stored = sources[0][2:] == (slice(0, reading.width),) * 2

        def blocks(size: int) -> Iterator[Raw]:
            for start in range(0, self.count, size):
                spi.check_cancel()
                raw = np.empty((min(size, self.count - start), reading.width), dtype)
                for store, kind, theirs, ours in sources:
                    if is_as_stored and store.row_bytes[0] == raw[0].nbytes:
                        store.read_into(raw, 0, Runs.between(start, start + len(raw)))
                        continue
                    step = _MOST_READ_BYTES // store.row_bytes[0] + 1  # it may be far wider
                    for at in range(0, len(raw), step):
                        rows = start + at, start + min(size, at + step)
                        raw[at : at + step, ours] = store.read(0, *rows, kind)[:, theirs]
                for slot, codes in recodings:
                    raw[:, slot] = codes[raw[:, slot].astype(np.intp)]
                yield raw

        return blocks

    def _load(self, loading: Loading) -> list[Group]:
        missing, groups = dict.fromkeys(self._fields), []
        for group in sorted(loading.groups, key=lambda g: -len(missing.keys() & g.columns)):
            if missing.keys() & group.columns:
                groups.append(group)
                for field in cast(Sequence[Field], group.columns):
                    missing.pop(field, None)
        if missing:
            new = Group(tuple(missing), tuple(column.name for column, _ in missing), RowStore(()))
            reading = _reading(new)
            new.store = RowStore([reading.width * self._source.raw_dtype(reading).itemsize])
            groups.append(new)
        return [loading.complete(group, self._filler(group)) for group in groups]

    def _filler(self, group: Group) -> Callable[[RowWriter], bytes]:
        def fill(writer: RowWriter) -> bytes:
            reading = _reading(group)
            for vocabulary, texts in zip(reading.vocabularies, _texts(group), strict=True):
                if vocabulary is not None:
                    vocabulary.codes_of(texts)
            for block in self._source.blocks(reading, skipped=writer.count):
                writer.append(block.raw)
                self._report(writer.count)
            return pickle.dumps(list(map(reading.texts, range(len(reading.columns)))))

        return fill


def _fields(reading: Reading) -> list[Field]:
    pairs = zip(reading.columns, reading.vocabularies, strict=True)
    return [(column, None if known is None else known.characters) for column, known in pairs]


def _reading(group: Group) -> Reading:
    return Reading(
        [
            (column, Vocabulary(column, None, characters) if column.is_coded else None)
            for column, characters in cast(Sequence[Field], group.columns)
        ]
    )


def _texts(group: Group) -> list[list[str | None]]:
    """The schema, which only this file writes."""
    return pickle.loads(group.schema) if group.schema else [[] for _ in group.columns]


def _compact(slots: list[int]) -> slice | list[int]:
    run = slice(slots[0], slots[0] + len(slots))
    return run if slots == list(range(run.start, run.stop)) else slots
