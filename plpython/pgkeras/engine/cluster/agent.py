"""A Ray actor: one statement's rows on one node, and its way to that node's engine."""

import os
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import ray

import pgkeras
from pgkeras.engine import launch, machine
from pgkeras.engine.channel import Channel
from pgkeras.engine.cluster.roster import segments
from pgkeras.engine.lease import Lease
from pgkeras.engine.limits import write_limit
from pgkeras.engine.protocol import Request
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.model.segments import Shard
from pgkeras.model.store import Dataset, RowWriter
from pgkeras.model.trials import News

Call = tuple[str, tuple[Any, ...]]  # of a worker's job, with shards in place of datasets

_SECONDS_TO_FOLLOW_NODE = 3  # within which an actor ends, after the node that it ran on


class Answer(NamedTuple):
    result: Any  # of the last call
    news: list[News]


class Agent:
    def __init__(self) -> None:
        context, node_pid = ray.get_runtime_context(), os.getppid()
        own = next(s for s in segments() if s.node_id == context.get_node_id())
        folder = Path(context.get_temp_dir(), f"pgkeras-{own.node_id[:16]}")
        folder.mkdir(mode=0o700, exist_ok=True)
        os.chdir(folder)  # since a socket's path must be short
        package = str(Path(pgkeras.__file__).parents[1])
        self._site = launch.Site(
            Path(), sys.executable, (package,), lambda: node_pid, folder / "limits.json"
        )
        write_limit(self._site.limits_file, "threads", own.cores)
        write_limit(self._site.limits_file, "jobs", max(own.cores, own.gpus))
        write_limit(self._site.limits_file, "cache_memory", own.room_for_rows)
        self._lease, self._lock = Lease(self._site, _never_cancel), threading.Lock()
        self._lease.statistics()  # so that Keras loads while the rows arrive
        self._stores: dict[Shard, RowWriter] = {}

    def version(self) -> str:
        return pgkeras.__version__

    def nvidia_gpus(self) -> list[str]:
        return machine.nvidia_gpus()

    def rows_held(self, shard: Shard) -> int:
        return self._stores[shard].count if shard in self._stores else 0

    def append(self, shard: Shard, start: int, columns: Sequence[np.ndarray]) -> None:
        """Passes over a block that comes twice, or out of turn after a restart."""
        with self._lock:
            if shard not in self._stores:
                self._stores[shard] = self._lease.new_store(Dataset(shard.layout).row_bytes)
            if self.rows_held(shard) == start:
                self._stores[shard].append(*columns)

    def run(self, request: Request, calls: Sequence[Call]) -> Answer | None:
        """None asks for the rows."""
        if any(self.rows_held(shard) < shard.rows for shard in shards_in(calls)):
            return None
        calls = [(method, tuple(map(self._with_rows, given))) for method, given in calls]
        try:
            return self._relay(request, calls)
        except PgKerasError as error:
            if error.sqlstate != SqlState.ENGINE_FAILURE:
                raise
        time.sleep(_SECONDS_TO_FOLLOW_NODE)  # a dying node's engine may go first
        return self._relay(request, calls)

    def _relay(self, request: Request, calls: Sequence[Call]) -> Answer:
        news: list[News] = []
        with Channel(self._site, request, _never_cancel) as channel:
            return Answer(channel.relay(calls, news.append), news)

    def _with_rows(self, argument: object) -> object:
        if isinstance(argument, Shard):
            return Dataset(argument.layout, self._stores[argument].parts)
        return list(map(self._with_rows, argument)) if isinstance(argument, list) else argument


def shards_in(calls: Sequence[Call]) -> list[Shard]:
    arguments = (x if isinstance(x, list) else [x] for _, given in calls for x in given)
    return [item for items in arguments for item in items if isinstance(item, Shard)]


def _never_cancel() -> None:
    """Ray kills the actor instead, and the engine then kills the worker."""
