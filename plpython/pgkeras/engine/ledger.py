"""The supervisor's side of the cache: it holds the files of cached tables, and grants all room."""

import shutil
import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pgkeras.engine.limits import Limits
from pgkeras.model.store import Part, RowStore, Tier

Usage = dict[bytes, tuple[Tier, int]]  # of parts, by their ids

_STALLED_SECONDS = 10  # after which another connection takes a silent one's build over
_MOST_FILES = 512
_UNCOUNTED_SCHEMA_BYTES = 64 << 10
_MOST_SPARED_BYTES = 2 << 30  # of a disk, or else a tenth, for the database's own writes


class TableKey(NamedTuple):
    database: int
    relation: int


@dataclass
class Group:
    """The first rows of some columns. All groups of a table have their rows in one order."""

    columns: tuple[Hashable, ...]  # each with the way in which it was decoded
    names: tuple[str, ...]
    store: RowStore
    schema: bytes = b""  # whatever else a reader needs, which only readers understand
    total_rows: int = 0
    hits: int = 0


class Statistics(NamedTuple):
    database: int
    relation: int
    role: int  # that pinned the table, or else first loaded it
    columns: Sequence[str] | None
    phase: str
    rows: int | None
    rows_in_memory: int | None
    rows_on_disk: int | None
    bytes_in_memory: int
    bytes_on_disk: int
    hits: int
    pinned: bool


@dataclass(eq=False)
class Holder:
    """A connection. What it holds counts until it hangs up, even if the cache drops that."""

    usage: Usage = field(default_factory=dict)
    heard_at: float = 0.0


@dataclass(eq=False)
class _Table:
    role: int
    version: bytes = b""
    groups: list[Group] = field(default_factory=list)
    builder: Holder | None = None
    is_pinned: bool = False
    used_at: float = 0.0

    @property
    def usage(self) -> Usage:
        return _usage(self.groups)


class Ledger:
    """Methods that take a holder first are those that `Lease` calls."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._tables: dict[TableKey, _Table] = {}
        self.holders: set[Holder] = set()

    @property
    def has_pins(self) -> bool:
        return any(table.is_pinned for table in self._tables.values())

    def used(self, tier: Tier, without: Sequence[_Table] = ()) -> int:
        owners: list[Holder | _Table] = [
            *self.holders,
            *(t for t in self._tables.values() if t not in without),
        ]
        return _total({id: use for owner in owners for id, use in owner.usage.items()}, tier)

    def reserve(
        self, holder: Holder, id: bytes, tier: Tier, least: int, most: int, may_evict: bool
    ) -> int:
        """The size, from `least` to `most`, to which a part may grow, or else 0."""
        holder.heard_at = time.monotonic()
        held = holder.usage.get(id, (tier, 0))[1]
        room = self._make_room(tier, least - held) if may_evict else self._room(tier)
        if room < least - held:
            return 0
        holder.usage[id] = tier, min(most, held + room)
        return holder.usage[id][1]

    def open(self, holder: Holder, key: TableKey, version: bytes, role: int) -> list[Group] | None:
        """Makes the holder the table's one builder until it settles. None tells it to wait."""
        table, now = self._tables.setdefault(key, _Table(role)), time.monotonic()
        if table.builder and now - table.builder.heard_at < _STALLED_SECONDS:
            return None
        if table.version != version:
            table.version, table.groups = version, []
        table.builder, table.used_at, holder.heard_at = holder, now, now
        holder.usage |= table.usage
        return table.groups

    def settle(
        self,
        holder: Holder,
        key: TableKey,
        hit: Sequence[tuple[Hashable, ...]],
        grown: Sequence[Group],
        pinner: int | None,
    ) -> None:
        table = self._tables.get(key)
        if table is None or table.builder is not holder:
            return
        for group in table.groups:
            group.hits += group.columns in hit
        for group in grown:
            earlier = next((g for g in table.groups if g.columns == group.columns), None)
            size = 0 if earlier else _schema_bytes(group)
            if not size or self._make_room(Tier.MEMORY, size) >= size:
                group.hits = earlier.hits if earlier else 0
                table.groups = [*(g for g in table.groups if g is not earlier), group]
                holder.usage |= _usage([group])
        if pinner is not None and table.groups and not table.is_pinned:
            table.role, table.is_pinned = pinner, True
        table.builder = None
        for other in self._evictable():
            if sum(len(part.files) for part in self._parts()) > _MOST_FILES:
                self._evict(other)

    def statistics(self, holder: Holder) -> list[Statistics]:
        return [row for key, table in self._tables.items() for row in _statistics(key, table)]

    def drop(self, holder: Holder, keys: Sequence[TableKey]) -> int:
        return sum(self._tables.pop(key, None) is not None for key in keys)

    def release(self, holder: Holder) -> None:
        self.holders.discard(holder)
        for table in list(self._tables.values()):
            if table.builder is holder:
                table.builder = None
            if not holder.usage.keys().isdisjoint(table.usage):
                table.used_at = time.monotonic()
            if not (table.groups or table.builder or table.is_pinned):
                self._evict(table)

    def apply(self, limits: Limits) -> None:
        """Drops what has been idle too long, and what lowered caps have no room for."""
        self._limits = limits
        for table in list(self._tables.values()):
            if time.monotonic() - table.used_at > limits.idle_time and table in self._evictable():
                self._evict(table)
        for tier in (Tier.MEMORY, Tier.SPILL):
            if self.used(tier) > getattr(limits, tier.value):
                self._shrink(tier)

    def _shrink(self, tier: Tier) -> None:
        for table in self._evictable(even_pinned=True):
            if _total(table.usage, tier) and self.used(tier) > getattr(self._limits, tier.value):
                self._evict(table)

    def _make_room(self, tier: Tier, wanted: int) -> int:
        """Evicts the least recently used tables, but none unless that is enough."""
        if (room := self._room(tier)) >= wanted:
            return room
        freed = Tier.MEMORY if tier is Tier.MEMORY else Tier.SPILL
        tables = [table for table in self._evictable() if _total(table.usage, freed)]
        for count in range(1, len(tables) + 1):
            if (room := self._room(tier, tables[:count])) >= wanted:
                for table in tables[:count]:
                    self._evict(table)
                break
        return room

    def _room(self, tier: Tier, without: Sequence[_Table] = ()) -> int:
        room: int = getattr(self._limits, tier.value) - self.used(tier, without)
        if tier is Tier.MEMORY:
            return room
        disk = shutil.disk_usage(self._limits.spill_folder or ".")
        freed = sum(_total(table.usage, Tier.SPILL) for table in without)
        return min(room, disk.free + freed - min(_MOST_SPARED_BYTES, disk.total // 10))

    def _evictable(self, even_pinned: bool = False) -> list[_Table]:
        held = {id for holder in self.holders for id in holder.usage}
        tables = [
            table
            for table in self._tables.values()
            if held.isdisjoint(table.usage) and not table.builder and table.is_pinned <= even_pinned
        ]
        return sorted(tables, key=lambda table: (table.is_pinned, table.used_at))

    def _evict(self, table: _Table) -> None:
        """Its files close with their last reference."""
        self._tables = {key: other for key, other in self._tables.items() if other is not table}

    def _parts(self) -> Iterator[Part]:
        return (p for table in self._tables.values() for g in table.groups for p in g.store.parts)


def _usage(groups: Iterable[Group]) -> Usage:
    usage: Usage = {}
    for group in groups:
        usage |= {part.id: (part.tier, part.size) for part in group.store.parts}
        usage[group.store.parts[0].id + b"schema"] = Tier.MEMORY, _schema_bytes(group)
    return usage


def _schema_bytes(group: Group) -> int:
    return max(0, len(group.schema) - _UNCOUNTED_SCHEMA_BYTES)


def _total(usage: Usage, tier: Tier) -> int:
    return sum(size for where, size in usage.values() if where is tier)


def _statistics(key: TableKey, table: _Table) -> Iterator[Statistics]:
    def sizes(usage: Usage) -> tuple[int, int]:
        return _total(usage, Tier.MEMORY), _total(usage, Tier.SPILL)

    for group in table.groups:
        count = group.store.count
        in_memory = sum(part.rows for part in group.store.parts if part.tier is Tier.MEMORY)
        phase = "ready" if count == group.total_rows else "partial"
        rows = group.total_rows, in_memory, count - in_memory
        yield Statistics(
            *key, table.role, group.names, phase, *rows, *sizes(_usage([group])), group.hits,
            table.is_pinned,
        )  # fmt: skip
    if table.builder:
        new = {id: use for id, use in table.builder.usage.items() if id not in table.usage}
        yield Statistics(
            *key, table.role, None, "loading", None, None, None, *sizes(new), 0, table.is_pinned
        )
