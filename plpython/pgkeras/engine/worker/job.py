"""What a worker does for one statement. `engine.client.Job` calls these methods."""

from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle

import keras
import tensorflow as tf

from pgkeras.engine.protocol import Progress
from pgkeras.engine.worker import exporting, importing, served
from pgkeras.engine.worker.epochs import Epochs
from pgkeras.engine.worker.fitting import fit
from pgkeras.engine.worker.judge import Judge
from pgkeras.engine.worker.network import flatten
from pgkeras.engine.worker.programs import fresh_program
from pgkeras.engine.worker.rows import Rows
from pgkeras.errors import PgKerasError, SqlState
from pgkeras.model.shapes import Floats
from pgkeras.model.specs import (
    Architecture,
    Batching,
    Imported,
    Layout,
    Objective,
    Scores,
    Servable,
    Signature,
    Stopping,
    Training,
)


class Job:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._datasets: list[tuple[Rows, Judge]] = []
        self.device = "/CPU:0"

    def versions(self) -> str:
        return f"Keras {keras.__version__} on TensorFlow {tf.__version__}"

    def gpus(self) -> list[str]:
        return [
            f"{gpu.name}: {tf.config.experimental.get_device_details(gpu).get('device_name')}"
            for gpu in tf.config.list_physical_devices("GPU")
        ]

    def build(self, architecture: Architecture, seed: int, use_gpu: bool) -> Signature:
        if use_gpu:
            if not self.gpus():
                raise PgKerasError(
                    "a GPU was asked for, but this host has none that TensorFlow can use",
                    "Leave use_gpus off, or device at 'cpu', to compute on the CPU.",
                    SqlState.NOT_READY,
                )
            self.device = "/GPU:0"
        with tf.device(self.device):
            self._program = fresh_program(architecture, seed, self.device)
        self._seed = seed
        return self._program.network.signature

    def set_weights(self, weights: bytes) -> None:
        self._program.network.set_weights(weights)

    def set_layer_weights(self, weights: Mapping[str, Sequence[Floats]]) -> None:
        for name, arrays in weights.items():
            self._program.network.model.get_layer(name).set_weights(arrays)

    def weights(self) -> bytes:
        return flatten(self._program.network.weights)

    def compile(self, training: Training, batching: Batching, total_steps: int) -> None:
        loop = self._program.fresh_loop(training)
        connection = self._connection  # a cycle through `self` would keep the rows mapped
        self._optimizer = loop.optimizer
        self._epochs = Epochs(
            loop, batching, total_steps, self._seed, lambda text: connection.send(Progress(text))
        )

    def attach(self, layout: Layout, objective: Objective, units: Mapping[int, Floats]) -> int:
        descriptors = [recv_handle(self._connection) for _ in (*layout.inputs, *layout.answers)]
        rows = Rows(layout, descriptors)
        judge = self._program.judge(objective, layout)
        judge.set_units(units)
        judge.require_known_classes(rows)
        self._datasets.append((rows, judge))
        return len(self._datasets) - 1

    def resume_optimizer(self, state: bytes) -> bool:
        return self._optimizer.resume(state)

    def optimizer_state(self) -> bytes:
        return self._optimizer.state()

    def train(self, dataset: int, epochs: int) -> None:
        for number in range(1, epochs + 1):
            self._epochs.run(self._datasets[dataset][0], number, epochs)

    def fit(self, dataset: int, validation: int | None, stopping: Stopping) -> None:
        for epoch in fit(
            self._program.network,
            self._optimizer,
            self._epochs,
            self._datasets[dataset],
            None if validation is None else self._datasets[validation],
            stopping,
        ):
            self._connection.send(Progress(epoch))

    def outputs(self, dataset: int, start: int, stop: int) -> list[Floats]:
        return self.predict([x[start:stop].numpy() for x in self._datasets[dataset][0].inputs])

    def onnx_graph(self, sample: Sequence[Floats]) -> bytes | None:
        return exporting.checked_onnx_graph(self._program.network, sample)

    def keras_file(self) -> bytes:
        return exporting.keras_file(self._program.network)

    def layers(self) -> list[tuple[str, str, str, int]]:
        return exporting.layer_table(self._program.network)

    def read_model_file(self, data: bytes, architecture: str | None) -> Imported:
        if architecture:
            return importing.read_json_and_weights(architecture, data)
        return importing.read_model_file(data)

    def score(
        self, digest: str, model: Servable | None, inputs: Sequence[Floats], layer: str | None
    ) -> list[Floats] | None:
        return served.score(digest, model, inputs, layer)

    def evaluate(self, dataset: int) -> Scores:
        rows, judge = self._datasets[dataset]
        return judge.evaluate(rows)

    def predict(self, inputs: Sequence[Floats]) -> list[Floats]:
        return self._program.network.predict(inputs)
