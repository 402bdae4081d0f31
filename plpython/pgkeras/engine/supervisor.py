"""The engine's one loop: it passes jobs to the pool, and answers leases from the ledger."""

import os
import resource
import select
import socket
import struct
import time
from multiprocessing.connection import Connection
from pathlib import Path

from pgkeras.engine import machine, protocol
from pgkeras.engine.ledger import Holder, Ledger
from pgkeras.engine.limits import read_limits
from pgkeras.engine.pool import Client, Pool
from pgkeras.engine.protocol import Process, Request
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.model.store import Tier

_BUSY_MILLISECONDS, _IDLE_MILLISECONDS = 50, 200
_LEASE_TIMEOUT = struct.pack("ll", 5, 0)  # so that a stopped backend cannot stop the engine


class Supervisor:
    def __init__(self, listener: socket.socket, server_pid: int, limits_file: Path) -> None:
        self._listener, self._server_pid, self._limits_file = listener, server_pid, limits_file
        limits = read_limits(limits_file)
        self._pool, self._ledger = Pool(limits), Ledger(limits)
        self._visitors: dict[Connection, Holder | None] = {}  # None until it says what it wants
        self._started = self._last_busy = time.monotonic()
        self._is_stopped = False
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    def run(self) -> None:
        try:
            while not self._is_stopped:
                events = self._poll()
                if not Path(f"/proc/{self._server_pid}/cwd").exists():  # a zombie has none
                    return
                self._step(events)
        finally:
            self._pool.close()

    def _poll(self) -> set[int]:
        poll = select.poll()
        poll.register(self._listener, select.POLLIN)
        for visitor in self._visitors:
            poll.register(visitor, select.POLLIN)
        self._pool.watch(poll)
        wait = _BUSY_MILLISECONDS if self._pool.clients else _IDLE_MILLISECONDS
        return {descriptor for descriptor, _ in poll.poll(wait)}

    def _step(self, events: set[int]) -> None:
        speaking = [visitor for visitor in self._visitors if visitor.fileno() in events]
        limits = read_limits(self._limits_file)
        self._ledger.apply(limits)
        self._pool.handle(events)
        for visitor in speaking:
            try:
                self._hear(visitor)
            except (EOFError, OSError):
                visitor.close()
                if holder := self._visitors.pop(visitor):
                    self._ledger.release(holder)
        if self._is_stopped:
            return
        if self._listener.fileno() in events:
            self._visitors[Connection(self._listener.accept()[0].detach())] = None
        self._pool.apply(limits)
        if self._pool.clients or any(holder.usage for holder in self._ledger.holders):
            self._last_busy = time.monotonic()
        elif time.monotonic() - self._last_busy > limits.idle_time:
            self._pool.close()
            self._is_stopped = not (self._ledger.has_pins or self._visitors)

    def _hear(self, visitor: Connection) -> None:
        message, holder = protocol.receive(visitor), self._visitors[visitor]
        if holder:
            protocol.send(visitor, self._answer(holder, *message))
        elif isinstance(message, Request):
            del self._visitors[visitor]
            self._pool.waiting.append(Client(visitor, message))
        else:
            with socket.socket(fileno=os.dup(visitor.fileno())) as same:
                for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                    same.setsockopt(socket.SOL_SOCKET, option, _LEASE_TIMEOUT)
            self._visitors[visitor] = holder = Holder()
            self._ledger.holders.add(holder)
            protocol.send(visitor, protocol.GREETING)

    def _answer(self, holder: Holder, method: str, arguments: tuple[object, ...]) -> object:
        if method == "processes":
            memory = machine.private_bytes(os.getpid()) + self._ledger.used(Tier.MEMORY)
            own = Process(os.getpid(), "supervisor", None, time.monotonic() - self._started, memory)
            return [own, *self._pool.processes()]
        if method == "stop":
            self._is_stopped = True
            self._pool.close(
                PgKerasError(
                    "an administrator stopped the engine",
                    "Run the statement again, which starts it anew.",
                    SqlState.CANCELLED,
                )
            )
            return None
        try:
            return getattr(self._ledger, method)(holder, *arguments)
        except OSError as error:  # such as a spill folder that is gone
            return error
