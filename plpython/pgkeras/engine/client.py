"""A backend's side of one job on one worker."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from typing import Any, TypeVar, cast

from pgkeras.engine import launch
from pgkeras.engine.dataset import DatasetFiles
from pgkeras.engine.protocol import FINISH, Progress
from pgkeras.engine.threads import Threading
from pgkeras.errors import PgKerasError
from pgkeras.model.shapes import Floats
from pgkeras.model.specs import (
    Architecture,
    Batching,
    Epoch,
    Imported,
    Objective,
    Scores,
    Servable,
    Signature,
    Stopping,
    Training,
)

T = TypeVar("T")

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 0.25  # a worker that is about to answer is worth keeping
_ATTEMPTS = 2  # an engine may be stopping just as we connect


class Job:
    """Each method has a namesake in `worker.job`. The worker does one thing at a time."""

    def __init__(
        self,
        site: launch.Site,
        threading: Threading,
        check_cancel: Callable[[], None],
        report: Callable[[str], None],
    ) -> None:
        self._site = site
        self._check_cancel = check_cancel
        self._report = report
        self._on_epoch: Callable[[Epoch], None] = lambda _: None
        self._awaiting_answer = False
        self._connection = self._greeted_connection(threading)

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        """Frees a worker that is at rest. Hanging up on a busy one has it killed."""
        with self._connection, suppress(EOFError, OSError):
            if self._awaiting_answer and self._connection.poll(_GRACE_SECONDS):
                self._awaiting_answer = isinstance(self._connection.recv(), Progress)
            if not self._awaiting_answer:
                self._connection.send((FINISH, ()))
                if self._connection.poll(_GRACE_SECONDS):
                    self._connection.recv()

    def versions(self) -> str:
        return cast(str, self._call("versions"))

    def gpus(self) -> list[str]:
        return cast(list[str], self._call("gpus"))

    def build(self, architecture: Architecture, seed: int, use_gpu: bool) -> Signature:
        return cast(Signature, self._call("build", architecture, seed, use_gpu))

    def set_weights(self, weights: bytes) -> None:
        self._call("set_weights", weights)

    def set_layer_weights(self, weights: Mapping[str, Sequence[Floats]]) -> None:
        self._call("set_layer_weights", weights)

    def weights(self) -> bytes:
        return cast(bytes, self._call("weights"))

    def start_compiling(self, training: Training, batching: Batching, total_steps: int) -> None:
        """Returns at once, so that the caller can read rows meanwhile."""
        self._send("compile", training, batching, total_steps)

    def attach(
        self, dataset: DatasetFiles, objective: Objective, units: Mapping[int, Floats] | None = None
    ) -> int:
        """Returns the number by which the job knows these rows."""
        for file in dataset.files:
            file.flush()
        self._send("attach", dataset.layout, objective, units or {})
        with self._worker_loss():
            for file in dataset.files:
                send_handle(self._connection, file.fileno(), 0)
        return cast(int, self._answer())

    def resume_optimizer(self, state: bytes) -> bool:
        return cast(bool, self._call("resume_optimizer", state))

    def optimizer_state(self) -> bytes:
        return cast(bytes, self._call("optimizer_state"))

    def train(self, dataset: int, epochs: int) -> None:
        self._call("train", dataset, epochs)

    def fit(
        self,
        dataset: int,
        validation: int | None,
        stopping: Stopping,
        on_epoch: Callable[[Epoch], None],
    ) -> None:
        """Trains, and leaves the model with the weights of its best epoch."""
        self._on_epoch = on_epoch
        self._call("fit", dataset, validation, stopping)

    def outputs(self, dataset: int, start: int, stop: int) -> list[Floats]:
        return cast(list[Floats], self._call("outputs", dataset, start, stop))

    def onnx_graph(self, sample: Sequence[Floats]) -> bytes | None:
        """None unless ONNX Runtime gives Keras's answers for the sample."""
        return cast(bytes | None, self._call("onnx_graph", sample))

    def keras_file(self) -> bytes:
        return cast(bytes, self._call("keras_file"))

    def layers(self) -> list[tuple[str, str, str, int]]:
        """The name, class, output shape and number of weights of each."""
        return cast(list[tuple[str, str, str, int]], self._call("layers"))

    def read_model_file(self, data: bytes, architecture: str | None) -> Imported:
        return cast(Imported, self._call("read_model_file", data, architecture))

    def score(
        self, digest: str, load: Callable[[], Servable], inputs: Sequence[Floats], layer: str | None
    ) -> list[Floats]:
        """A worker keeps recent models by their digest, so `load` is seldom called."""
        outputs = self._call("score", digest, None, inputs, layer)
        return cast(list[Floats], outputs or self._call("score", digest, load(), inputs, layer))

    def evaluate(self, dataset: int) -> Scores:
        return cast(Scores, self._call("evaluate", dataset))

    def predict(
        self, chunks: Iterable[tuple[T, Sequence[Floats]]]
    ) -> Iterator[tuple[T, list[Floats]]]:
        """Pairs each chunk's tag with the model's outputs, which the worker computes one ahead."""
        in_flight: list[T] = []
        for tag, inputs in chunks:
            done = [(in_flight.pop(), self._answer())] if in_flight else []
            self._send("predict", inputs)
            in_flight.append(tag)
            yield from done
        if in_flight:
            yield in_flight.pop(), self._answer()

    def _greeted_connection(self, threading: Threading) -> Connection:
        for _ in range(_ATTEMPTS):
            connection = Connection(launch.connect(self._site, self._check_cancel).detach())
            with ExitStack() as unless_greeted, suppress(EOFError, OSError):
                unless_greeted.enter_context(connection)
                os.write(connection.fileno(), threading.value)
                self._receive(connection)
                unless_greeted.pop_all()
                return connection
        raise launch.engine_failure(self._site, "the engine could not load Keras")

    def _call(self, method: str, *arguments: object) -> object:
        self._send(method, *arguments)
        return self._answer()

    def _send(self, method: str, *arguments: object) -> None:
        if self._awaiting_answer:
            self._answer()  # a write to a busy worker could block where no cancel reaches
        self._awaiting_answer = True
        with self._worker_loss():
            self._connection.send((method, arguments))

    def _answer(self) -> Any:
        with self._worker_loss():
            while isinstance(message := self._receive(self._connection), Progress):
                if isinstance(message.news, str):
                    self._report(message.news)
                else:
                    self._on_epoch(message.news)
        self._awaiting_answer = False
        if isinstance(message, PgKerasError):
            raise message
        return message

    def _receive(self, connection: Connection) -> object:
        self._check_cancel()
        while not connection.poll(_POLL_SECONDS):
            self._check_cancel()
        return connection.recv()

    @contextmanager
    def _worker_loss(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            raise launch.engine_failure(
                self._site,
                "the engine's worker ended unexpectedly",
                "Run the statement again. If memory ran out, use a smaller model or batch.",
            ) from None
