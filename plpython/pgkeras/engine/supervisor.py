"""Hands each connection to a warm worker, and kills the worker if its backend hangs up."""

import select
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pgkeras.engine.protocol import KIND_BYTES, NO_OWNER
from pgkeras.engine.threads import MAX_WORKERS

ENGINE_IDLE_SECONDS = 600
SPARE_WORKER_IDLE_SECONDS = 60
_POLL_MILLISECONDS = 200


@dataclass
class Client:
    socket: socket.socket
    kind: bytes = b""  # of worker, which it sends first


class Worker:
    def __init__(self) -> None:
        self.control, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-sP", "-m", "pgkeras.engine.worker", str(theirs.fileno())]
            self.process = subprocess.Popen(command, pass_fds=[theirs.fileno()])
        self.started = False
        self.kind = b""  # its first job decides
        self.client: Client | None = None
        self.idle_since = time.monotonic()

    @property
    def is_idle(self) -> bool:
        return self.started and self.client is None

    def suits(self, client: Client) -> bool:
        return self.kind in (client.kind, client.kind[:1] + NO_OWNER, b"")

    def serve(self, client: Client) -> None:
        self.client, self.kind = client, client.kind
        with suppress(OSError):  # it has died, which the next poll shows
            socket.send_fds(self.control, [client.kind], [client.socket.fileno()])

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
            client.kind = client.socket.recv(KIND_BYTES)
            if not client.kind:
                self._turn_away(client)
        # Sockets opened below may reuse the numbers of closed ones, so decide first.
        for worker in [worker for worker in self._workers if worker.is_lost(events)]:
            self._remove(worker)
            if worker.started and not self._workers:
                self._workers.append(Worker())
            elif not worker.started and self._waiting:
                self._turn_away(self._waiting[0])  # Keras does not load; do not try for ever
        if self._listener.fileno() in events:
            self._waiting.append(Client(self._listener.accept()[0]))

    def _assign(self) -> None:
        starting = sum(not worker.started for worker in self._workers)
        for client in [client for client in self._waiting if client.kind]:
            idle = [worker for worker in self._workers if worker.is_idle]
            if suited := [worker for worker in idle if worker.suits(client)]:
                max(suited, key=lambda worker: worker.kind).serve(client)
                self._waiting.remove(client)
            elif starting:
                starting -= 1
            elif idle or len(self._workers) < MAX_WORKERS:
                if len(self._workers) == MAX_WORKERS:
                    self._remove(idle[0])
                self._workers.append(Worker())

    def _retire_spares(self) -> None:
        kept: set[bytes] = set()
        for worker in [worker for worker in self._workers if worker.is_idle]:
            unused_for = time.monotonic() - worker.idle_since
            is_spare = worker.kind in kept or worker.kind[1:] not in (NO_OWNER, b"")
            if is_spare and unused_for > SPARE_WORKER_IDLE_SECONDS:
                self._remove(worker)
            kept.add(worker.kind)

    def _remove(self, worker: Worker) -> None:
        worker.kill()
        self._workers.remove(worker)

    def _turn_away(self, client: Client) -> None:
        client.socket.close()
        self._waiting.remove(client)
