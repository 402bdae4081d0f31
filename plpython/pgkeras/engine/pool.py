"""Hands each job to a warm worker, and kills the worker if the job is abandoned or too large."""

import math
import os
import select
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from multiprocessing.connection import Connection

from pgkeras.engine import machine, protocol
from pgkeras.engine.limits import WORKER_BYTES, Limits, show_bytes
from pgkeras.engine.protocol import Kind, Platform, Process, Request
from pgkeras.errors import PgKerasError, SqlState

_SPARE_IDLE_SECONDS = 60
_WITHOUT_KERAS = {Platform.RECORDS: "records_worker", Platform.CLUSTER: "cluster"}
_NESTED_JOBS = 2  # always have room, since the source of one may call another


@dataclass(eq=False)
class Client:
    connection: Connection
    request: Request
    since: float = field(default_factory=time.monotonic)

    def dismiss(self, reason: PgKerasError | None = None) -> None:
        with self.connection, suppress(OSError):
            if reason:
                os.set_blocking(self.connection.fileno(), False)
                protocol.send(self.connection, reason)


class Worker:
    def __init__(self, platform: Platform, limits: Limits, seat: int = 0) -> None:
        self.platform, self.allowance, self.seat = platform, _allowance(limits), seat
        self.control, theirs = socket.socketpair()
        with theirs:
            arguments = (theirs.fileno(), platform.value.decode(), *self.allowance, seat)
            module = f"pgkeras.engine.{_WITHOUT_KERAS.get(platform, 'worker')}"
            command = [sys.executable, "-sP", "-m", module, *map(str, arguments)]
            self.process = subprocess.Popen(command, pass_fds=[theirs.fileno()])
        self.started = False
        self.kind: Kind | None = None  # its first job decides
        self.client: Client | None = None
        self.since = time.monotonic()  # it has been at rest, or at this job

    @property
    def has_keras(self) -> bool:
        return self.platform not in _WITHOUT_KERAS

    @property
    def is_idle(self) -> bool:
        return self.started and self.client is None

    @property
    def may_stay_warm(self) -> bool:
        """One that holds a GPU's memory, or serves one role alone, does not."""
        return not self.platform.uses_gpu and not (self.kind and self.kind.owner)

    @property
    def memory(self) -> int:
        return machine.private_bytes(self.process.pid)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.since

    def suits(self, kind: Kind) -> bool:
        return self.platform is kind.platform and self.kind in (kind, kind._replace(owner=0), None)

    def serve(self, client: Client) -> None:
        self.client, self.kind, self.since = client, client.request.kind, time.monotonic()
        with suppress(OSError):  # it has died, which the next poll shows
            socket.send_fds(self.control, [self.kind.to_bytes()], [client.connection.fileno()])

    def is_lost(self, events: set[int]) -> bool:
        """Whether it has died, or works for a backend that has hung up."""
        has_hung_up = self.client is not None and self.client.connection.fileno() in events
        # A worker reports before its last answer, so a finished job's report is there by now.
        return (has_hung_up or self.control.fileno() in events) and not self._hear_ready()

    def kill(self, reason: PgKerasError | None) -> None:
        if self.platform is not Platform.RECORDS or not self.client:
            self.process.kill()
            self.process.wait()
        else:  # an export ignores the signal, but finds its backend gone, and removes its files
            self.process.terminate()
            with socket.socket(fileno=os.dup(self.client.connection.fileno())) as same:
                same.shutdown(socket.SHUT_RD)
        self.control.close()
        self._release_client(reason)

    def _hear_ready(self) -> bool:
        with suppress(OSError):
            if self.control.recv(1, socket.MSG_DONTWAIT):
                self.started = True
                self._release_client()
                return True
        return False

    def _release_client(self, reason: PgKerasError | None = None) -> None:
        if self.client:
            self.client.dismiss(reason)
        self.client, self.since = None, time.monotonic()


class Pool:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._workers = [Worker(Platform.TENSORFLOW, limits)]
        self._ending: list[Worker] = []
        self.waiting: list[Client] = []

    @property
    def clients(self) -> list[Client]:
        return self.waiting + [worker.client for worker in self._workers if worker.client]

    def watch(self, poll: "select.poll") -> None:
        for worker in self._workers:
            poll.register(worker.control, select.POLLIN)
        for client in self.clients:
            poll.register(client.connection, select.POLLRDHUP)

    def handle(self, events: set[int]) -> None:
        # Sockets opened below may reuse the numbers of closed ones, so decide first.
        lost = [worker for worker in self._workers if worker.is_lost(events)]
        for client in [c for c in self.waiting if c.connection.fileno() in events]:
            self._turn_away(client)
        for worker in lost:
            self._remove(worker)
            if worker.started and worker.has_keras and not any(w.has_keras for w in self._workers):
                self._workers.append(Worker(Platform.TENSORFLOW, self._limits))
            elif not worker.started:  # Keras does not load; do not try for ever
                for client in [c for c in self.waiting if worker.suits(c.request.kind)][:1]:
                    self._turn_away(client)

    def apply(self, limits: Limits) -> None:
        self._limits = limits
        self._ending = [worker for worker in self._ending if worker.process.poll() is None]
        self._retire_spares()
        self._enforce_time()
        self._enforce_memory()
        self._assign()

    def close(self, reason: PgKerasError | None = None) -> None:
        for worker in list(self._workers):
            self._remove(worker, reason)
        for client in list(self.waiting):
            self._turn_away(client, reason)

    def processes(self) -> Iterator[Process]:
        for worker in self._workers:
            state = "running" if worker.client else "idle" if worker.started else "starting"
            request = worker.client.request if worker.client else None
            yield Process(worker.process.pid, state, request, worker.seconds, worker.memory)
        for client in self.waiting:
            yield Process(None, "waiting", client.request, time.monotonic() - client.since, None)

    def _assign(self) -> None:
        jobs = self._limits.jobs
        # One statement may hold several records workers, so only memory bounds their number.
        places = {"training": jobs, "prediction": max(_NESTED_JOBS, jobs), "records": math.inf}
        places["cluster"] = places["prediction"]
        taken = Counter(w.client.request.lane for w in self._workers if w.client)
        starting = [worker.platform for worker in self._workers if not worker.started]
        for client in list(self.waiting):
            kind, lane = client.request.kind, client.request.lane
            if taken[lane] >= places[lane]:
                continue
            if suited := [w for w in self._workers if w.is_idle and w.suits(kind)]:
                max(suited, key=lambda w: (w.kind == kind, w.kind is not None)).serve(client)
                self.waiting.remove(client)
            elif kind.platform in starting:
                starting.remove(kind.platform)
            else:
                self._start(
                    kind.platform, taken[lane] < (1 if lane == "training" else _NESTED_JOBS)
                )
            taken[lane] += 1

    def _start(self, platform: Platform, is_urgent: bool) -> None:
        has_keras = platform not in _WITHOUT_KERAS
        alike = [worker for worker in self._workers if worker.has_keras == has_keras]
        if not has_keras and not all(worker.started for worker in alike):
            return  # their jobs are short, so most get one that has just finished
        # One more worker than there are jobs may rest, for another kind of job.
        idle = [worker for worker in alike if worker.is_idle]
        if idle and (len(alike) > self._limits.jobs or not self._has_memory()):
            self._remove(min(idle, key=lambda worker: worker.since))
        if is_urgent or self._has_memory():
            taken = {worker.seat for worker in self._workers if worker.platform.uses_gpu}
            seat = next(number for number in count() if number not in taken)
            self._workers.append(Worker(platform, self._limits, seat))

    def _has_memory(self) -> bool:
        used = sum(max(w.memory, WORKER_BYTES * w.has_keras) for w in self._workers)
        return used + WORKER_BYTES <= self._limits.engine_memory

    def _retire_spares(self) -> None:
        kept: set[Kind | None] = set()
        for worker in [worker for worker in self._workers if not worker.client]:
            is_spare = worker.kind in kept or not worker.may_stay_warm
            has_rested = worker.started and worker.seconds > _SPARE_IDLE_SECONDS
            if (is_spare and has_rested) or worker.allowance != _allowance(self._limits):
                self._remove(worker)
            kept.add(worker.kind)

    def _enforce_time(self) -> None:
        most = self._limits.run_time
        for worker in list(self._workers):
            if worker.client and worker.client.request.seconds_used + worker.seconds > most:
                error = PgKerasError(
                    f"the job was cancelled after {most} s, the limit that run_time sets",
                    "Do less in one call, or ask an administrator to change keras.settings.",
                    SqlState.CANCELLED,
                )
                self._remove(worker, error)

    def _enforce_memory(self) -> None:
        """Workers at rest go first, and then the largest."""
        most, sizes = self._limits.engine_memory, {w: w.memory for w in self._workers}
        while sum(sizes.values()) > most:
            worker = max(sizes, key=lambda worker: (worker.is_idle, sizes[worker]))
            error = PgKerasError(
                f"the job needs more memory than engine_memory allows: {show_bytes(most)}",
                "Use a smaller model or batch, or ask an administrator to change keras.settings.",
                SqlState.OUT_OF_MEMORY,
                f"It had {sizes[worker] >> 20} MB, of all jobs' {sum(sizes.values()) >> 20} MB.",
            )
            self._remove(worker, error)
            del sizes[worker]
            if not worker.started:  # or the next one would meet the same end
                for client in [c for c in self.waiting if worker.suits(c.request.kind)][:1]:
                    self._turn_away(client, error)

    def _remove(self, worker: Worker, reason: PgKerasError | None = None) -> None:
        worker.kill(reason)
        self._ending.append(worker)
        self._workers.remove(worker)

    def _turn_away(self, client: Client, reason: PgKerasError | None = None) -> None:
        client.dismiss(reason)
        self.waiting.remove(client)


def _allowance(limits: Limits) -> tuple[int, int, int]:
    """As `worker.allowance` reads it."""
    return limits.threads, limits.job_threads, limits.model_size
