"""A worker's side of the protocol, whatever its work is."""

import os
import socket
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection

from pgkeras.engine import machine, protocol
from pgkeras.engine.protocol import FINISH, GREETING, KIND_BYTES, Kind
from pgkeras.errors import PgKerasError


def jobs(
    control: socket.socket, most_growth: int, tidy: Callable[[], bool] = lambda: True
) -> Iterator[tuple[Kind, Connection]]:
    """Until the process has grown by so many bytes, or cannot `tidy` up after one."""
    most_bytes = machine.private_bytes(os.getpid()) + most_growth
    control.send(b"r")
    while (order := socket.recv_fds(control, KIND_BYTES, 1))[1]:
        with Connection(order[1][0]) as connection:
            yield Kind.from_bytes(order[0]), connection
            if machine.private_bytes(os.getpid()) > most_bytes:
                return
            control.send(b"r")
            with suppress(OSError):
                connection.send(None)
        if not tidy():
            return


def answer(
    connection: Connection, job: object, explain: Callable[[Exception, str], PgKerasError]
) -> bool:
    """Calls the job's methods. False means that the backend is gone."""
    with suppress(EOFError, OSError):
        connection.send(GREETING)
        while (call := protocol.receive(connection))[0] != FINISH:
            try:
                result = getattr(job, call[0])(*call[1])
            except PgKerasError as error:
                result = error
            except Exception as error:
                traceback.print_exc()
                result = explain(error, call[0])
            connection.send(result)
        return True
    return False
