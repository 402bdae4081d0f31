"""The engine on JAX: the same weights as model.fit, and models that pass between back ends."""

import subprocess
import sys

import keras
import numpy as np
import pytest

from support import ROOT
from test_loop import NETS, compare


@pytest.fixture
def backend(admin):
    def choose(name):
        admin.run("SELECT keras.configure('backend', %s)", name)

    choose("jax")
    yield choose
    choose(None)


@pytest.mark.parametrize("name", NETS)
def test_the_loop_gives_the_weights_of_model_fit(db, backend, name):
    compare(db, name, "SGD(lr=0.05, momentum=0.9)", keras.optimizers.SGD(0.05, 0.9))


def test_class_weights_and_decay(db, backend):
    schedule = keras.optimizers.schedules.InverseTimeDecay(0.1, 1, 0.5)
    optimizer, weights = keras.optimizers.SGD(schedule), {0: 3.0, 1: 1.0, 2: 0.5}
    compare(
        db,
        "dense",
        "'SGD(lr=0.1, decay=0.5)'",
        optimizer,
        f"class_weight={weights}",
        class_weight=weights,
    )


def test_a_fit_resumes_on_the_other_back_end(iris, backend):
    assert "JAX" in iris.rows("SELECT detail FROM keras.check_install()")[-1][0]
    iris.load(keras.Sequential([keras.Input([4]), keras.layers.Dense(3, "softmax")]))
    compile_params = (
        "optimizer='Adam(lr=0.05)', loss=categorical_crossentropy, metrics=['AUC', 'r2_score']"
    )
    options = {"compile": compile_params, "fit": "shuffle=False", "model_id": 2}
    whole = iris.fit("whole", iterations=2, **options)
    iris.fit("halves", **options)
    backend("tensorflow")
    halves = iris.fit("halves", warm_start=True, **options)
    np.testing.assert_allclose(iris.weights("halves"), iris.weights("whole"), atol=1e-4)
    for name, values in whole["training_all_metrics"].items():
        assert halves["training_all_metrics"][name] == pytest.approx(values, abs=1e-3)


def test_named_models_train_and_tune(shop, backend):
    options = {"architecture": {"dropout": 0.1}, "epochs": 3, "metrics": ["mae"]}
    result = shop.train("m", "SELECT *, 2 * age AS y FROM customers", "y", **options)
    assert result["metrics"]["r2"] > 0.95
    assert shop.summary("m")["runtime"] == "backend"
    search = {"space": {"lr": [0.01, 0.02, "log"]}, "method": "hyperband", "epochs": 3}
    assert shop.train("t", "customers", "churned", "tune", **search)["metrics"]["roc_auc"] > 0.85


def test_only_a_superuser_chooses_a_known_back_end(db, admin):
    db.refuses("SELECT keras.configure('backend', 'jax')", "42501", "superuser")
    admin.refuses("SELECT keras.configure('backend', 'torch')", "22023", "tensorflow, jax")
    admin.refuses("SELECT keras.configure('speed', 'high')", "22023", "backend")
    assert dict(db.rows("SELECT name, value FROM keras.settings"))["backend"] == "tensorflow"


def test_the_engine_checks_itself_without_postgresql():
    command = [sys.executable, "-m", "bench.engine", "check"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
