"""What travels between a backend and a worker.

Messages are pickled by `multiprocessing.connection`. Both ends are our code under the server's
account, and only a superuser's bytes are unpickled. Rows travel as file descriptors.

A backend first sends the `Kind` of worker that it needs, and the supervisor picks one. That
greets, then answers each `(method, arguments)` with any number of `Progress` messages and one
result or `PgKerasError`.
"""

from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from pgkeras.engine.threads import Threading
from pgkeras.model.trials import News

KIND_BYTES = 6
GREETING = "ready"
FINISH = "finish"


@dataclass(frozen=True)
class Progress:
    news: News


class Platform(Enum):
    """What a worker's process is started for. One for the CPU cannot see a GPU."""

    TENSORFLOW = b"t"
    TENSORFLOW_GPU = b"T"
    JAX = b"j"
    JAX_GPU = b"J"

    @classmethod
    def of(cls, backend: str, uses_gpu: bool) -> "Platform":
        return cls[backend.upper() + "_GPU" * uses_gpu]

    @property
    def backend(self) -> str:
        return self.name.removesuffix("_GPU").lower()

    @property
    def uses_gpu(self) -> bool:
        return self.name.endswith("_GPU")


class Kind(NamedTuple):
    """Of a worker."""

    platform: Platform
    threading: Threading
    owner: int = 0  # the OID of the one role that it serves, once it has unpickled functions

    def to_bytes(self) -> bytes:
        return self.platform.value + self.threading.value + self.owner.to_bytes(4)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Kind":
        return cls(Platform(data[:1]), Threading(data[1:2]), int.from_bytes(data[2:]))
