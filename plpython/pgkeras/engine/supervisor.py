"""Hands each connection to a warm worker, and kills the worker if its backend hangs up."""

import os
import select
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

CORES = len(os.sched_getaffinity(0))
MAX_WORKERS = max(2, min(8, CORES // 2))
ENGINE_IDLE_SECONDS = 600
SPARE_WORKER_IDLE_SECONDS = 60
_POLL_MILLISECONDS = 200


class Worker:
    def __init__(self) -> None:
        self.control, theirs = socket.socketpair()
        with theirs:
            command = [sys.executable, "-sP", "-m", "pgkeras.engine.worker", str(theirs.fileno())]
            self.process = subprocess.Popen(command, pass_fds=[theirs.fileno()])
        self.started = False
        self.client: socket.socket | None = None
        self.idle_since = time.monotonic()

    @property
    def is_idle(self) -> bool:
        return self.started and self.client is None

    def serve(self, client: socket.socket) -> None:
        self.client = client
        with suppress(OSError):  # it has died, which the next poll shows
            socket.send_fds(self.control, [b"j"], [client.fileno()])

    def hear_ready(self) -> bool:
        """Reads the byte that a worker sends when it is free. False means that it has ended."""
        with suppress(OSError):
            if self.control.recv(1):
                self.started = True
                self._release_client()
                return True
        return False

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()
        self.control.close()
        self._release_client()

    def _release_client(self) -> None:
        if self.client:
            self.client.close()
        self.client = None
        self.idle_since = time.monotonic()


class Supervisor:
    def __init__(self, listener: socket.socket, server_pid: int) -> None:
        self._listener = listener
        self._server_pid = server_pid
        self._workers = [Worker()]
        self._waiting: list[socket.socket] = []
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
                poll.register(client, select.POLLRDHUP)
                self._last_busy = time.monotonic()
        return {descriptor for descriptor, _ in poll.poll(_POLL_MILLISECONDS)}

    def _handle(self, events: set[int]) -> None:
        for client in [client for client in self._waiting if client.fileno() in events]:
            self._waiting.remove(client)
            client.close()
        # Sockets opened below may reuse the numbers of closed ones, so decide first.
        for worker in [worker for worker in self._workers if self._must_end(worker, events)]:
            self._replace(worker)
        if self._listener.fileno() in events:
            self._waiting.append(self._listener.accept()[0])

    def _must_end(self, worker: Worker, events: set[int]) -> bool:
        if worker.client and worker.client.fileno() in events:
            # A worker reports before its last answer, so a finished job's report is there by now.
            reported = select.select([worker.control], [], [], 0)[0]
            return not (reported and worker.hear_ready())
        return worker.control.fileno() in events and not worker.hear_ready()

    def _replace(self, worker: Worker) -> None:
        worker.kill()
        self._workers.remove(worker)
        if not worker.started:
            # Keras does not load. Tell a backend, rather than try for ever.
            if self._waiting:
                self._waiting.pop(0).close()
        elif not self._workers:
            self._workers.append(Worker())

    def _assign(self) -> None:
        for worker in self._workers:
            if self._waiting and worker.is_idle:
                worker.serve(self._waiting.pop(0))
        starting = sum(not worker.started for worker in self._workers)
        for _ in range(min(len(self._waiting) - starting, MAX_WORKERS - len(self._workers))):
            self._workers.append(Worker())

    def _retire_spares(self) -> None:
        for worker in [worker for worker in self._workers if worker.is_idle][1:]:
            if time.monotonic() - worker.idle_since > SPARE_WORKER_IDLE_SECONDS:
                worker.kill()
                self._workers.remove(worker)
