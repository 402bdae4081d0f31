"""Checks and times the engine on JAX alone, on a GPU if there is one: `python -m bench.engine`.

It needs neither PostgreSQL nor TensorFlow. The rows are random, since only the work matters.
"""

import argparse
import os
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from itertools import product
from pathlib import Path

os.environ.update(KERAS_BACKEND="jax", XLA_PYTHON_CLIENT_PREALLOCATE="false")

import jax
import keras
import numpy as np
from keras import layers

from bench.models import MODELS
from bench.report import Report
from bench.scripts.search_space import BATCH_SIZES, OPTIMIZERS, RATES
from pgkeras.engine.client import Job
from pgkeras.engine.launch import Site
from pgkeras.engine.lease import Lease
from pgkeras.engine.protocol import Kind, Platform, Request
from pgkeras.engine.threads import Threading
from pgkeras.model.architecture import parse_architecture
from pgkeras.model.specs import Batching, Layout, Objective, Optimizer, Training
from pgkeras.model.store import Dataset
from pgkeras.model.trials import Iteration, Iterations, Trial

LOSS = "SparseCategoricalCrossentropy"
ON_GPU = jax.devices()[0].platform == "gpu"
STEPS_PER_EXECUTION = (32, 125)


class Engine(ExitStack):
    """The real one, with its supervisor and workers. It ends with this process."""

    def __init__(self):
        super().__init__()
        folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
        paths = tuple(map(os.path.abspath, sys.path))
        self.site = Site(folder, sys.executable, paths, os.getpid, folder / "limits.json")
        self._lease = self.enter_context(Lease(self.site, lambda: None))

    def rows(self, shape, count):
        random = np.random.default_rng(0)
        x, y = random.random((count, *shape), np.float32), random.integers(10, size=count)
        store = self._lease.new_store([x[0].nbytes, 4])
        store.append(x, y.astype(np.float32))
        return x, y, Dataset(Layout((shape,), ((),)), store.parts)

    def job(self, on_gpu=ON_GPU):
        kind = Kind(Platform.of("jax", on_gpu), Threading.SHARED)
        return Job(self.site, Request(kind, trains=True), lambda: None)

    def train(self, model, files, batching, epochs, optimizer=None, weights=None):
        """Returns the weights, and each epoch's news."""
        training = Training(
            Objective((LOSS,), (1.0,), ()), optimizer or Optimizer("Adam"), files.layout
        )
        schedule, news = Iterations(epochs, 1, epochs), []
        trial = Trial(
            parse_architecture(model), training, batching, schedule, 10**6, 0, ON_GPU, weights
        )
        with self.job() as job:
            job.start_training(trial, [files], news.append)
            trained = job.trained()
        return trained.weights, [item for item in news if isinstance(item, Iteration)]


def resnet():
    """He et al.'s ResNet-20, for 32 by 32 pictures."""

    def convolve(x, filters, size=3, stride=1):
        x = layers.Conv2D(filters, size, stride, "same", use_bias=False)(x)
        return layers.BatchNormalization()(x)

    pictures = keras.Input((32, 32, 3))
    x = layers.ReLU()(convolve(pictures, 16))
    for filters, block in product((16, 32, 64), range(3)):
        stride = 2 if block == 0 and filters > 16 else 1
        inner = convolve(layers.ReLU()(convolve(x, filters, 3, stride)), filters)
        x = layers.ReLU()(layers.Add()([inner, x if stride == 1 else convolve(x, filters, 1, 2)]))
    scores = layers.Dense(10, "softmax")(layers.GlobalAveragePooling2D()(x))
    return keras.Model(pictures, scores).to_json()


def flat(model):
    return np.concatenate([np.ravel(weight) for weight in model.get_weights()]).astype("<f4")


def check(engine, report):
    """The weights of model.fit on the same batches, and the same answers on either device."""
    networks = {name: (MODELS[name].json, MODELS[name].shape) for name in ("mlp", "cnn", "lstm")}
    if ON_GPU:
        networks["resnet"] = resnet(), (32, 32, 3)
    for name, (text, shape) in networks.items():
        # The ResNet gets one step: after eight, even model.fit moves 5% with the inputs' last bit.
        rows, passes = (32, 1) if name == "resnet" else (100, 2)
        x, y, files = engine.rows(shape, rows)
        model = keras.models.model_from_json(text)
        before, optimizer = flat(model), Optimizer("SGD", (("momentum", 0.5),))
        weights, news = engine.train(
            text, files, Batching(32, False), passes, optimizer, before.tobytes()
        )
        model.compile(keras.optimizers.SGD(momentum=0.5), keras.losses.get(LOSS))
        model.fit(x, y, batch_size=32, epochs=passes, shuffle=False, verbose=0)
        error = np.linalg.norm(np.frombuffer(weights, "<f4") - flat(model))
        share = 100 * error / np.linalg.norm(flat(model) - before)
        report.target(
            f"{name}: distance from model.fit, of the way it went", share, at_most=1, unit="%"
        )
        answers = []
        for on_gpu in (ON_GPU, False):
            with engine.job(on_gpu) as job:
                job.build(parse_architecture(text), 0, on_gpu)
                job.set_weights(weights)
                answers += [outputs[0] for _, outputs in job.predict([(None, [x])])]
        loss = -np.log(answers[1][np.arange(len(y)), y]).mean()
        gap = max(abs(answers[0] - answers[1]).max(), abs(loss - news[-1].scores[0].loss))
        report.target(
            f"{name}: gap to the CPU's answers and loss", 1e6 * gap, at_most=10, unit="ppm"
        )


def keras_epoch(text, x, y, batch_size, **options):
    model, ends = keras.models.model_from_json(text), []
    model.compile("adam", keras.losses.get(LOSS), **options)
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.fit(x, y, batch_size=batch_size, epochs=4, verbose=0, callbacks=[clock])
    return statistics.median(np.diff(ends))


def epochs(engine, report):
    """A steady epoch."""
    for name, text, shape, size, rows in (
        *(
            (name, MODELS[name].json, MODELS[name].shape, MODELS[name].batch_size, 60_000)
            for name in ("mlp", "cnn")
        ),
        ("resnet", resnet(), (32, 32, 3), 128, 32_000),
    ):
        x, y, files = engine.rows(shape, rows)
        ours = statistics.median(
            i.seconds for i in engine.train(text, files, Batching(size), 4)[1][1:]
        )
        default = keras_epoch(text, x, y, size)
        tuned = min(
            keras_epoch(text, x, y, size, steps_per_execution=n) for n in STEPS_PER_EXECUTION
        )
        for what, seconds in (("default model.fit", default), ("tuned", tuned), ("pgkeras", ours)):
            report.figure(f"{name}: {what}", seconds)
        if name == "resnet":
            report.target("  against the better model.fit", min(default, tuned) / ours, 1)
        else:
            report.target("  against default model.fit", default / ours, 3)


def search(engine, report):
    """16 configurations of the MLP for 5 epochs, each evaluated, one after the other."""
    text, (x, y, files) = MODELS["mlp"].json, engine.rows((784,), 60_000)
    configurations = list(product(OPTIMIZERS, BATCH_SIZES, RATES))
    began = time.perf_counter()
    for name, size, rate in configurations:
        engine.train(text, files, Batching(size), 5, Optimizer(name, (("learning_rate", rate),)))
    ours, began = time.perf_counter() - began, time.perf_counter()
    for name, size, rate in configurations:
        model, rows = keras.models.model_from_json(text), len(x) // size * size
        optimizer = getattr(keras.optimizers, name)(rate)
        model.compile(
            optimizer, keras.losses.get(LOSS), steps_per_execution=STEPS_PER_EXECUTION[-1]
        )
        model.fit(x[:rows], y[:rows], batch_size=size, epochs=5, verbose=0)
        model.steps_per_execution = 1
        model.evaluate(x, y, batch_size=4000, verbose=0)
    tuned = time.perf_counter() - began
    report.figure("tuned loop", tuned)
    report.figure("pgkeras", ours)
    report.target("against the tuned loop", tuned / ours, 5)


CASES = {"check": check, "epochs": epochs, "search": search}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench.engine")
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    wanted = parser.parse_args().cases or list(CASES if ON_GPU else ["check"])
    print(f"{jax.devices()[0].device_kind}, JAX {jax.__version__}, Keras {keras.__version__}")
    report = Report()
    with Engine() as engine:
        for case in wanted:
            print(f"\n{case}: {CASES[case].__doc__}", flush=True)
            CASES[case](engine, report)
    report.finish()
