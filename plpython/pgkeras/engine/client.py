"""A backend's side of one job on one worker."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any, TypeVar, cast

from pgkeras.engine import launch, protocol
from pgkeras.engine.protocol import FINISH, GREETING, Platform, Progress, Request
from pgkeras.errors import PgKerasError
from pgkeras.model.shapes import Floats
from pgkeras.model.specs import (
    Architecture,
    CustomCode,
    Imported,
    Objective,
    Scores,
    Servable,
    Signature,
)
from pgkeras.model.store import Dataset
from pgkeras.model.trials import News, Trained, Trial

T = TypeVar("T")

_GRACE_SECONDS = 0.25  # a worker that is about to answer is worth keeping
_ATTEMPTS = 2  # an engine may be stopping just as we connect


class Job:
    """Each method has a namesake in `worker.job`. The worker does one thing at a time."""

    def __init__(
        self,
        site: launch.Site,
        request: Request,
        check_cancel: Callable[[], None],
    ) -> None:
        """Joins the queue for a worker. The first call waits for it."""
        self._site, self._request = site, request
        self._check_cancel = check_cancel
        self._on_news: Callable[[News], None] = lambda _: None
        self._awaiting_answer = self._is_greeted = False
        self._connection = self._connect()

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        self.close(_GRACE_SECONDS)

    def close(self, patience: float) -> None:
        """Frees a worker that is at rest. Hanging up on a busy one has it killed."""
        with self._connection, suppress(EOFError, OSError):
            if not self._is_greeted and self._connection.poll():
                self._is_greeted = self._connection.recv() == GREETING
            if self._awaiting_answer and self._connection.poll(patience):
                self._awaiting_answer = isinstance(self._connection.recv(), Progress)
            if self._is_greeted and not self._awaiting_answer:
                self._connection.send((FINISH, ()))
                if self._connection.poll(_GRACE_SECONDS):
                    self._connection.recv()

    @property
    def converts_to_onnx(self) -> bool:
        return self._request.kind.platform is Platform.TENSORFLOW

    def fileno(self) -> int:
        """Is readable once there is a worker, and then whenever that has something to say."""
        return self._connection.fileno()

    def versions(self) -> str:
        return cast(str, self._call("versions"))

    def gpus(self) -> list[str]:
        return cast(list[str], self._call("gpus"))

    def build(self, architecture: Architecture, seed: int, use_gpu: bool) -> Signature:
        return cast(Signature, self._call("build", architecture, seed, use_gpu))

    def set_weights(self, weights: bytes) -> None:
        self._call("set_weights", weights)

    def start_preparing(self, trial: Trial) -> None:
        """Returns at once, so that the caller can read rows while the worker compiles."""
        self._send("prepare", trial)

    def start_training(
        self, trial: Trial | None, datasets: Sequence[Dataset], on_news: Callable[[News], None]
    ) -> None:
        """Trains on the first dataset. Without a trial, it is the one that was prepared."""
        self._on_news = on_news  # which also hears what preparing had to say
        self._send("train", datasets, trial)

    def trained(self) -> Trained:
        return cast(Trained, self._answer())

    def hear_once(self) -> Trained | None:
        """Takes one message of a training, and None stands for news."""
        with self._worker_loss():
            message = self._receive()
        return None if self._is_news(message) else cast(Trained, self._checked(message))

    def attach(self, dataset: Dataset) -> int:
        """Returns the number by which the job knows these rows. Those that it trains on count
        too."""
        return cast(int, self._call("attach", dataset))

    def check_pickle(self, pickled: bytes) -> None:
        self._call("check_pickle", pickled)

    def custom_names(self, source: str) -> dict[str, bool]:
        """What a module offers, and which of that are layers."""
        return cast(dict[str, bool], self._call("custom_names", source))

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

    def read_model_file(
        self, data: bytes, architecture: str | None, custom: CustomCode
    ) -> Imported:
        return cast(Imported, self._call("read_model_file", data, architecture, custom))

    def score(
        self, digest: str, load: Callable[[], Servable], inputs: Sequence[Floats], layer: str | None
    ) -> list[Floats]:
        """A worker keeps recent models by their digest, so `load` is seldom called."""
        outputs = self._call("score", digest, None, inputs, layer)
        return cast(list[Floats], outputs or self._call("score", digest, load(), inputs, layer))

    def evaluate(self, dataset: int, objective: Objective) -> Scores:
        return cast(Scores, self._call("evaluate", dataset, objective))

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

    def _connect(self) -> Connection:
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
        raise launch.engine_failure(self._site, "the engine could not load Keras")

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
