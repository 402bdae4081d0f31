"""What travels between a backend and a worker.

Messages are pickled by `multiprocessing.connection`. Both ends are our code under the server's
account, and no user's bytes are ever unpickled. Rows travel as file descriptors.

A backend first sends one byte, its `Threading`, by which the supervisor picks a worker. The worker
greets, then answers each `(method, arguments)` with any number of `Progress` messages and one
result or `PgKerasError`.
"""

from dataclasses import dataclass

from pgkeras.model.specs import Epoch

GREETING = "ready"
FINISH = "finish"


@dataclass(frozen=True)
class Progress:
    news: str | Epoch
