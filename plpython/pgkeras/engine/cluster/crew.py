"""The driver's hold on the agents of the chosen segments."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np
import ray

from pgkeras import __version__
from pgkeras.engine.cluster import roster
from pgkeras.engine.cluster.agent import Agent, Answer, Call, shards_in
from pgkeras.engine.protocol import Request
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.model.segments import Segment, Shard
from pgkeras.model.store import Dataset

T = TypeVar("T")

_NODE_ID = "ray.io/node-id"
_RESTARTS = 8
_SECONDS_BETWEEN_CHECKS = 2


class Crew:
    def __init__(self, segments: Sequence[Segment], use_gpu: bool) -> None:
        places = [segment.gpus if use_gpu else segment.cores for segment in segments]
        self.places = sum(places)
        self.datasets: dict[object, Dataset] = {}  # by their shards' source
        self.sent = Counter[str]()  # bytes
        self.nodes = [Node(self, segment, segments) for segment in segments]
        self._free = SimpleQueue[Node]()
        for turn in range(max(places)):
            for node, count in zip(self.nodes, places, strict=True):
                if turn < count:
                    self._free.put(node)
        self.each(Node.require_same_release)

    def split(self, dataset: Dataset, count: int) -> list[Shard]:
        shards = Shard.split(dataset, count)
        self.datasets.setdefault(shards[0].source, dataset)
        return shards

    def each(self, work: Callable[..., T], *arguments: Iterable[Any]) -> list[T]:
        """Side by side, on as many nodes as there are arguments for."""
        pool = ThreadPoolExecutor(len(self.nodes))
        results = pool.map(work, self.nodes, *arguments)
        pool.shutdown(wait=False)  # so that an error does not wait for the others
        return list(results)

    @contextmanager
    def free_node(self) -> Iterator["Node"]:
        node = self._free.get()
        try:
            yield node
        finally:
            self._free.put(node)


class Node:
    """If its segment is lost, Ray moves the agent to another chosen one."""

    def __init__(self, crew: Crew, segment: Segment, chosen: Sequence[Segment]) -> None:
        self._crew, self.segment = crew, segment
        self._chosen = {other.node_id for other in chosen}
        self._streaming = threading.Lock()
        self._agent = (
            ray.remote(Agent)
            .options(
                num_cpus=0,  # the node's engine queues the work of all statements
                label_selector={_NODE_ID: segment.node_id},
                fallback_strategy=[{"label_selector": {_NODE_ID: f"in({','.join(self._chosen)})"}}],
                max_restarts=_RESTARTS,
                max_task_retries=-1,
                max_concurrency=2 * crew.places + 2,
            )
            .remote()
        )

    def require_same_release(self) -> None:
        if (version := self.ask("version")) != __version__:
            raise PgKerasError(
                f"{self.segment} has pgkeras {version}, and this server {__version__}",
                "Install the same release on every node.",
                SqlState.NOT_READY,
            )

    def run(self, request: Request, *calls: Call) -> Answer:
        while (answer := self.ask("run", request, calls)) is None:
            with self._streaming:
                for shard in shards_in(calls):
                    self._stream(shard)
        return Answer(*answer)

    def ask(self, method: str, *arguments: object) -> Any:
        pending = getattr(self._agent, method).remote(*arguments)
        while not ray.wait([pending], timeout=_SECONDS_BETWEEN_CHECKS)[0]:
            if self._chosen.isdisjoint(segment.node_id for segment in roster.segments()):
                raise PgKerasError(
                    "every chosen segment is lost",
                    "Start the nodes, and run the statement again.",
                    SqlState.NO_CONNECTION,
                )
        try:
            return ray.get(pending)
        except ray.exceptions.RayError as error:
            raise self._explained(getattr(error, "cause", error)) from None

    def _stream(self, shard: Shard) -> None:
        dataset, held, start = self._crew.datasets[shard.source], self.ask("rows_held", shard), 0
        for runs in shard.blocks():
            if start >= held:
                columns = [np.empty((runs.rows, size), np.uint8) for size in dataset.row_bytes]
                for at, column in enumerate(columns):
                    dataset.read_into(column, at, runs)
                self.ask("append", shard, start, columns)
                self._crew.sent["rows"] += runs.rows * sum(dataset.row_bytes)
            start += runs.rows

    def _explained(self, error: BaseException) -> PgKerasError:
        if isinstance(error, PgKerasError):
            detail = f"{error.detail or ''} This was on {self.segment}.".lstrip()
            return PgKerasError(error.message, error.hint, error.sqlstate, detail)
        return PgKerasError(
            f"{self.segment} could not run the job",
            "Check that pgkeras is installed there, and Ray's logs.",
            SqlState.ENGINE_FAILURE,
            excerpt(str(error).strip().rpartition("\n")[2], 1000),
        )
