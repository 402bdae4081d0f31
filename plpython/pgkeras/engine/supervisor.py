"""Hands each connection to a warm worker, and kills the worker if its backend hangs up."""

import select
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pgkeras.engine.protocol import KIND_BYTES, Kind, Platform
from pgkeras.engine.threads import MAX_WORKERS

ENGINE_IDLE_SECONDS = 600
SPARE_WORKER_IDLE_SECONDS = 60
_POLL_MILLISECONDS = 200


@dataclass
class Client:
    socket: socket.socket
    kind: Kind | None = None  # of worker, which it sends first


class Worker:
    def __init__(self, platform: Platform = Platform.TENSORFLOW) -> None:
        self.platform = platform
        self.control, theirs = socket.socketpair()
        with theirs:
            command = [
                sys.executable,
                "-sP",
                "-m",
                "pgkeras.engine.worker",
                str(theirs.fileno()),
                platform.value.decode(),
            ]
            self.process = subprocess.Popen(command, pass_fds=[theirs.fileno()])
        self.started = False
        self.kind: Kind | None = None  # its first job decides
        self.client: Client | None = None
        self.idle_since = time.monotonic()

    @property
    def is_idle(self) -> bool:
        return self.started and self.client is None

    @property
    def may_stay_warm(self) -> bool:
        """One that holds a GPU's memory, or serves one role alone, does not."""
        return not self.platform.uses_gpu and not (self.kind and self.kind.owner)

    def suits(self, kind: Kind) -> bool:
        return self.platform is kind.platform and self.kind in (kind, kind._replace(owner=0), None)

    def serve(self, client: Client, kind: Kind) -> None:
        self.client, self.kind = client, kind
        with suppress(OSError):  # it has died, which the next poll shows
            socket.send_fds(self.control, [kind.to_bytes()], [client.socket.fileno()])

    def is_lost(self, events: set[int]) -> bool:
        """Whether it has died, or works for a backend that has hung up."""
        if self.client and self.client.socket.fileno() in events:
            # A worker reports before its last answer, so a finished job's report is there by now.
            return not (select.select([self.control], [], [], 0)[0] and self._hear_ready())
        return self.control.fileno() in events and not self._hear_ready()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self.control.close()
        self._release_client()

    def _hear_ready(self) -> bool:
        with suppress(OSError):
            if self.control.recv(1):
                self.started = True
                self._release_client()
                return True
        return False

    def _release_client(self) -> None:
        if self.client:
            self.client.socket.close()
        self.client = None
        self.idle_since = time.monotonic()


class Supervisor:
    def __init__(self, listener: socket.socket, server_pid: int) -> None:
        self._listener = listener
        self._server_pid = server_pid
        self._workers = [Worker()]
        self._waiting: list[Client] = []
        self._last_busy = time.monotonic()

    def run(self) -> None:
        try:
            while self._server_runs() and time.monotonic() - self._last_busy < ENGINE_IDLE_SECONDS:
                self._handle(self._poll())
                self._assign()
                self._retire_spares()
        finally:
            for worker in self._workers:
                worker.kill()

    def _server_runs(self) -> bool:
        return Path(f"/proc/{self._server_pid}/cwd").exists()  # a zombie has none

    def _poll(self) -> set[int]:
        poll = select.poll()
        for readable in (self._listener, *(worker.control for worker in self._workers)):
            poll.register(readable, select.POLLIN)
        for client in (*self._waiting, *(worker.client for worker in self._workers)):
            if client:
                poll.register(client.socket, select.POLLRDHUP if client.kind else select.POLLIN)
                self._last_busy = time.monotonic()
        return {descriptor for descriptor, _ in poll.poll(_POLL_MILLISECONDS)}

    def _handle(self, events: set[int]) -> None:
        for client in [client for client in self._waiting if client.socket.fileno() in events]:
            if sent := client.socket.recv(KIND_BYTES):
                client.kind = Kind.from_bytes(sent)
            else:
                self._turn_away(client)
        # Sockets opened below may reuse the numbers of closed ones, so decide first.
        for worker in [worker for worker in self._workers if worker.is_lost(events)]:
            self._remove(worker)
            if worker.started and not self._workers:
                self._workers.append(Worker())
            elif not worker.started:  # Keras does not load; do not try for ever
                for client in [c for c in self._waiting if c.kind and worker.suits(c.kind)][:1]:
                    self._turn_away(client)
        if self._listener.fileno() in events:
            self._waiting.append(Client(self._listener.accept()[0]))

    def _assign(self) -> None:
        starting = [worker.platform for worker in self._workers if not worker.started]
        for client, kind in [(client, client.kind) for client in self._waiting if client.kind]:
            idle = [worker for worker in self._workers if worker.is_idle]
            if sum(worker.client is not None for worker in self._workers) >= MAX_WORKERS:
                return
            if suited := [worker for worker in idle if worker.suits(kind)]:
                max(suited, key=lambda w: (w.kind == kind, w.kind is not None)).serve(client, kind)
                self._waiting.remove(client)
            elif kind.platform in starting:
                starting.remove(kind.platform)
            elif sum(not worker.is_idle for worker in self._workers) < MAX_WORKERS:
                if len(self._workers) > MAX_WORKERS:  # one more may rest, for another kind of job
                    self._remove(min(idle, key=lambda worker: worker.idle_since))
                self._workers.append(Worker(kind.platform))

    def _retire_spares(self) -> None:
        kept: set[Kind | None] = set()
        for worker in [worker for worker in self._workers if worker.is_idle]:
            is_spare = worker.kind in kept or not worker.may_stay_warm
            if is_spare and time.monotonic() - worker.idle_since > SPARE_WORKER_IDLE_SECONDS:
                self._remove(worker)
            kept.add(worker.kind)

    def _remove(self, worker: Worker) -> None:
        worker.kill()
        self._workers.remove(worker)

    def _turn_away(self, client: Client) -> None:
        client.socket.close()
        self._waiting.remove(client)
