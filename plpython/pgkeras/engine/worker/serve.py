"""A worker's life: one job after another, until it has grown too large."""

import gc
import os
import re
import socket
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection

from pgkeras.engine import machine, protocol
from pgkeras.engine.protocol import FINISH, GREETING, KIND_BYTES, Kind
from pgkeras.engine.threads import Threading
from pgkeras.engine.worker import custom_code, rows
from pgkeras.engine.worker.allowance import THREADS
from pgkeras.engine.worker.backend import backend
from pgkeras.engine.worker.job import Job
from pgkeras.errors import PgKerasError, SqlState, excerpt

# TensorFlow never frees compiled code, so a worker that has seen many models is replaced.
_MAX_GROWTH_BYTES = 3 << 29
_GPU_ALLOWANCE = 5  # times that, since CUDA loads its libraries as they are used
# Within one operation, and between operations.
_THREAD_COUNTS = {
    Threading.SHARED: (THREADS, 2),
    Threading.SINGLE: (1, 1),
    Threading.LANES: (1, THREADS),
}


def serve(control: socket.socket) -> None:
    backend.gpus()  # whose libraries are large
    gc.freeze()  # so that a collection passes over the libraries
    loaded_bytes = machine.private_bytes(os.getpid())
    control.send(b"r")
    while (order := socket.recv_fds(control, KIND_BYTES, 1))[1]:
        # These take effect at the first job; the supervisor sends no job that wants others.
        kind = Kind.from_bytes(order[0])
        backend.set_threads(*_THREAD_COUNTS[kind.threading])
        custom_code.may_unpickle = kind.owner != 0
        with Connection(order[1][0]) as connection:
            try:
                _run_job(connection)
            except (EOFError, OSError):
                break  # the backend is gone, and the supervisor is about to kill us
            allowed = _MAX_GROWTH_BYTES * (_GPU_ALLOWANCE if kind.platform.uses_gpu else 1)
            if machine.private_bytes(os.getpid()) > loaded_bytes + allowed:
                break
            control.send(b"r")
            with suppress(OSError):
                connection.send(None)
        if not rows.release_all():
            break
    os._exit(0)


def _run_job(connection: Connection) -> None:
    job = Job(connection)
    connection.send(GREETING)
    while True:
        method, arguments = protocol.receive(connection)
        if method == FINISH:
            return
        try:
            answer = getattr(job, method)(*arguments)
        except PgKerasError as error:
            answer = error
        except Exception as error:
            traceback.print_exc()
            answer = _explain(error, method)
        connection.send(answer)


def _explain(error: Exception, method: str) -> PgKerasError:
    if isinstance(error, MemoryError) or backend.is_out_of_memory(error):
        return PgKerasError(
            "the engine ran out of memory", "Use a smaller model or batch.", SqlState.OUT_OF_MEMORY
        )
    text = re.sub(r"\x1b\[\d+m", "", backend.error_text(error))
    return PgKerasError(
        f"Keras could not {method.replace('_', ' ')}: the model or its data is invalid",
        "Check the architecture, the parameters and the range of the values.",
        detail=excerpt(text.rpartition("Exception encountered: ")[2].strip(), 1000),
    )
