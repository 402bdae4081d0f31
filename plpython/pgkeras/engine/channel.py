"""A backend's connection to one worker, which does one thing at a time."""

import os
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any, Self, TypeVar

from pgkeras.engine import launch, protocol
from pgkeras.engine.protocol import FINISH, GREETING, Progress, Request
from pgkeras.errors import PgKerasError
from pgkeras.model.trials import News

T = TypeVar("T")

_GRACE_SECONDS = 0.25  # a worker that is about to answer is worth keeping
_ATTEMPTS = 2  # an engine may be stopping just as we connect


class Channel:
    def __init__(
        self,
        site: launch.Site,
        request: Request,
        check_cancel: Callable[[], None],
        open_line: Callable[[], Connection] | None = None,
    ) -> None:
        """Joins the queue for a worker, or opens a line to the cluster. The first call waits."""
        self._open_line = open_line
        self._site, self._request = site, request
        self._check_cancel = check_cancel
        self._on_news: Callable[[News], None] = lambda _: None
        self._awaiting_answer = self._is_greeted = False
        self._connection = self._connect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close(_GRACE_SECONDS)

    def close(self, patience: float) -> None:
        """Frees a worker that is at rest. Hanging up on a busy one has it killed."""
        if self._connection.closed:
            return
        with self._connection, suppress(EOFError, OSError):
            if not self._is_greeted and self._connection.poll():
                self._is_greeted = self._connection.recv() == GREETING
            if self._awaiting_answer and self._connection.poll(patience):
                self._awaiting_answer = isinstance(self._connection.recv(), Progress)
            if self._is_greeted and not self._awaiting_answer:
                self._connection.send((FINISH, ()))
                if self._connection.poll(_GRACE_SECONDS):
                    self._connection.recv()

    def abandon(self, patience: float) -> None:
        """Hangs up, and waits for the worker to end."""
        deadline = time.monotonic() + patience
        same = socket.socket(fileno=os.dup(self._connection.fileno()))
        with self._connection, same, suppress(OSError):
            same.shutdown(socket.SHUT_WR)
            while self._connection.poll(max(0, deadline - time.monotonic())) and same.recv(4096):
                pass

    def relay(
        self, calls: Iterable[tuple[str, tuple[object, ...]]], on_news: Callable[[News], None]
    ) -> object:
        """Returns the last answer."""
        self._on_news = on_news
        return [self._call(method, *arguments) for method, arguments in calls][-1]

    def _one_ahead(self, method: str, calls: Iterable[tuple[T, object]]) -> Iterator[tuple[T, Any]]:
        """Pairs each call's tag with its answer, on which the worker works meanwhile."""
        in_flight: list[T] = []
        for tag, argument in calls:
            done = [(in_flight.pop(), self._answer())] if in_flight else []
            self._send(method, argument)
            in_flight.append(tag)
            yield from done
        if in_flight:
            yield in_flight.pop(), self._answer()

    def _connect(self) -> Connection:
        if self._open_line:
            return self._open_line()
        connection = launch.connect(self._site, self._check_cancel)
        with suppress(OSError):  # which shows as no greeting
            protocol.send(connection, self._request)
        return connection

    def _await_greeting(self) -> None:
        for attempt in range(_ATTEMPTS):
            if attempt:
                self._connection.close()
                self._connection = self._connect()
            with suppress(EOFError, OSError):
                self._is_greeted = self._checked(self._receive()) == GREETING
                return
        raise launch.engine_failure(self._site, "the engine could not load its libraries")

    def _call(self, method: str, *arguments: object) -> object:
        self._send(method, *arguments)
        return self._answer()

    def _send(self, method: str, *arguments: object) -> None:
        if not self._is_greeted:
            self._await_greeting()
        if self._awaiting_answer:
            self._answer()  # a write to a busy worker could block where no cancel reaches
        self._awaiting_answer = True
        with self._worker_loss():
            protocol.send(self._connection, (method, arguments))

    def _answer(self) -> Any:
        with self._worker_loss():
            while self._is_news(message := self._receive()):
                pass
        return self._checked(message)

    def _is_news(self, message: object) -> bool:
        if isinstance(message, Progress):
            self._on_news(message.news)
        return isinstance(message, Progress)

    def _checked(self, answer: object) -> object:
        self._awaiting_answer = False
        if isinstance(answer, PgKerasError):
            raise answer
        return answer

    def _receive(self) -> object:
        return protocol.await_message(self._connection, self._check_cancel)

    @contextmanager
    def _worker_loss(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            with suppress(EOFError, OSError):  # the supervisor may have left its reason
                while self._connection.poll():
                    self._checked(protocol.receive(self._connection))
            raise launch.engine_failure(
                self._site,
                "the engine's worker ended unexpectedly",
                "Run the statement again. If memory ran out, use a smaller model or batch.",
            ) from None
