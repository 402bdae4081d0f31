"""A backend's side of the cache: room for rows, which is its own until it hangs up."""

import io
import tempfile
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from multiprocessing.connection import Connection
from typing import Any, cast

from pgkeras.engine import launch, linux, protocol
from pgkeras.engine.ledger import Group, Statistics, TableKey
from pgkeras.engine.limits import show_bytes
from pgkeras.engine.protocol import POLL_SECONDS, Process
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.model.store import Part, RowWriter, Tier

_Place = tuple[Tier, bool]  # and whether other tables give way there

# Streaming from disk costs less than reading a table again, so eviction comes last.
_FOR_CACHE = (
    *((tier, may_evict) for may_evict in (False, True) for tier in (Tier.MEMORY, Tier.SPILL)),
    (Tier.JOB, True),
)
_FOR_JOB = ((Tier.MEMORY, False), (Tier.JOB, True), (Tier.MEMORY, True))
_MOST_BYTES_AHEAD = 16 << 20
_ATTEMPTS = 2  # an engine may be stopping just as we connect


class Lease(ExitStack):
    """Closing it closes every file that it has made or fetched."""

    def __init__(self, site: launch.Site, check_cancel: Callable[[], None]) -> None:
        super().__init__()
        self._site, self._check_cancel = site, check_cancel
        self._granted: dict[bytes, int] = {}

    def new_store(
        self, row_bytes: Sequence[int], for_cache: bool = False, parts: Sequence[Part] = ()
    ) -> RowWriter:
        places = deque(_FOR_CACHE if for_cache else _FOR_JOB)
        return RowWriter(row_bytes, partial(self._room, places), parts)

    def open(self, key: TableKey, version: bytes, role: int) -> list[Group]:
        """Waits while another connection reads the table into the cache."""
        while (groups := self._ask("open", key, version, role)) is None:
            time.sleep(POLL_SECONDS / 5)
        for file in [file for g in groups for part in g.store.parts for file in part.files]:
            self.enter_context(file)
        return cast(list[Group], groups)

    def settle(
        self,
        key: TableKey,
        hit: Sequence[tuple[Hashable, ...]],
        grown: Sequence[Group],
        pinner: int | None,
    ) -> None:
        self._ask("settle", key, hit, grown, pinner)

    def statistics(self) -> list[Statistics]:
        return cast(list[Statistics], self._ask("statistics"))

    def drop(self, keys: Sequence[TableKey]) -> int:
        return cast(int, self._ask("drop", keys))

    def processes(self) -> list[Process]:
        return cast(list[Process], self._ask("processes"))

    def stop_engine(self) -> None:
        self._ask("stop")

    def _room(self, places: deque[_Place], part: Part | None, size: int, columns: int) -> Part:
        """Never goes back to a place that was full, so the cached rows are the first ones."""
        while places:
            tier, may_evict = places[0]
            chosen = part if part and part.tier is tier else Part(tier, [])
            if self._extend(chosen, size, may_evict):
                if chosen is not part:
                    chosen.files = [
                        self.enter_context(self._new_file(tier)) for _ in range(columns)
                    ]
                return chosen
            places.popleft()
        raise PgKerasError(
            "there is no room on the disk for this job's rows",
            "Use fewer rows, or ask an administrator for more with keras.configure('job_disk').",
            SqlState.DISK_FULL,
            f"All running jobs may use {show_bytes(self._site.limits.job_disk)}, "
            "while a tenth of the disk, or 2 GB, stays free.",
        )

    def _extend(self, part: Part, size: int, may_evict: bool) -> bool:
        least = part.size + size
        if least > self._granted.get(part.id, 0):
            most = least + min(least, _MOST_BYTES_AHEAD)
            self._granted[part.id] = self._ask(
                "reserve", part.id, part.tier, least, most, may_evict
            )
        return least <= self._granted[part.id]

    def _new_file(self, tier: Tier) -> io.FileIO:
        if tier is Tier.MEMORY:
            return linux.memory_file()
        folder = self._site.limits.spill_folder or self._site.folder
        return tempfile.TemporaryFile(buffering=0, dir=folder)

    @cached_property
    def _connection(self) -> Connection:
        for attempt in range(1, _ATTEMPTS + 1):
            connection = self.enter_context(launch.connect(self._site, self._check_cancel))
            try:
                protocol.send(connection, None)
                protocol.await_message(connection, self._check_cancel)
                break
            except (EOFError, OSError):
                if attempt == _ATTEMPTS:
                    raise
        return connection

    def _ask(self, method: str, *arguments: object) -> Any:
        with self._engine_loss():
            protocol.send(self._connection, (method, arguments))
            answer = protocol.await_message(self._connection, self._check_cancel)
        if isinstance(answer, OSError):
            raise answer
        return answer

    @contextmanager
    def _engine_loss(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, ConnectionError):
            message = "the engine ended, or was stopped, while it held this job's rows"
            raise launch.engine_failure(self._site, message, "Run the statement again.") from None
