"""What travels between a backend and a worker.

Messages are pickled by `multiprocessing.connection`. Both ends are our code under the server's
account, and only a superuser's bytes are unpickled. Rows travel as file descriptors.

A backend first sends the `worker_kind` that it needs, by which the supervisor picks a worker. That
greets, then answers each `(method, arguments)` with any number of `Progress` messages and one
result or `PgKerasError`.
"""

from dataclasses import dataclass

from pgkeras.engine.threads import Threading
from pgkeras.model.trials import News

KIND_BYTES = 5
NO_OWNER = bytes(4)
GREETING = "ready"
FINISH = "finish"


@dataclass(frozen=True)
class Progress:
    news: News


def worker_kind(threading: Threading, owner: int = 0) -> bytes:
    """A worker that unpickles functions for a role, given by its OID, serves no other after."""
    return threading.value + owner.to_bytes(4)
