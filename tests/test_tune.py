"""keras.tune, and the spaces that every search draws from."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest

from pgkeras.search.space import Interval, Sampler, each_value, grid
from support import layer, wait_until

SCORES = "SELECT probability FROM keras.predict(%s, 'customers')"
TRIALS = "SELECT {} FROM keras.trials WHERE model = 'm' ORDER BY trial"


def tune(db, **options):
    options = {"learning_rate": None, "epochs": 4} | options
    return db.train("m", "customers", "churned", function="tune", **options)


def test_the_best_of_a_grid_is_the_model_that_train_gives(shop):
    space = {"learning_rate": [1e-4, 0.02], "hidden": [[4], [8, 8]], "dropout": 0.1}
    result = tune(shop, space=space, method="grid")
    rows = shop.rows(TRIALS.format("validation_loss, is_best, options, parameters, status"))
    assert len({json.dumps(row[3]) for row in rows}) == 4
    assert {row[4] for row in rows} == {"complete"}
    loss, is_best, options, parameters, _ = min(rows)
    assert is_best
    assert parameters["learning_rate"] == 0.02
    assert result["metrics"]["log_loss"] == pytest.approx(loss, abs=1e-5)
    shop.train("alone", "customers", "churned", epochs=4, learning_rate=None, **options)
    np.testing.assert_allclose(shop.array(SCORES, "m"), shop.array(SCORES, "alone"), atol=1e-5)


def test_the_default_search_starts_from_the_default_model(shop):
    tune(shop, architecture=None, trials=3, epochs=2)
    rows = shop.rows(TRIALS.format("parameters, validation_loss"))
    assert [len(parameters) > 0 for parameters, _ in rows] == [False, True, True]
    default = shop.train_by_default("alone", "customers", "churned", epochs=2)
    assert rows[0][1] == pytest.approx(default["metrics"]["log_loss"], abs=1e-5)


def test_hyperband_pauses_and_resumes_without_a_trace(shop):
    tune(shop, space={"lr": [1e-4, 0.03, "log"], "dropout": 0.2}, method="hyperband", epochs=9)
    rows = shop.rows(TRIALS.format("epochs_run, status, options, validation_loss"))
    assert sorted(row[0] for row in rows) == [1] * 6 + [3] * 4 + [9] * 5
    assert {row[:2] for row in rows} == {(1, "stopped"), (3, "stopped"), (9, "complete")}
    _, _, options, loss = max(rows[:9], key=lambda row: row[0])  # which paused twice
    alone = shop.train("alone", "customers", "churned", epochs=9, learning_rate=None, **options)
    assert alone["metrics"]["log_loss"] == pytest.approx(loss, abs=1e-5)


def test_optimizers_and_keras_models_can_be_searched(shop):
    last = layer("Dense", units=2, activation="softmax")
    space = {
        "architecture": [layer("Sequential", layers=[last]), {"hidden": [4]}],
        "optimizer": ["adam", "sgd"],
        "momentum": [0.9],
        "batch_size": 64,
    }
    tune(shop, architecture=None, space=space, method="random", trials=10, epochs=1)
    optimizers = shop.rows(TRIALS.format("options->'optimizer'"))
    assert len(optimizers) == 4
    assert {json.dumps(o) for (o,) in optimizers} == {
        '{"name": "adam"}',
        '{"name": "sgd", "momentum": 0.9}',
    }


def test_a_trial_that_diverges_is_recorded(shop):
    tune(shop, space={"learning_rate": [1e5, 0.01]}, method="grid")
    (status, error), second = shop.rows(TRIALS.format("status, error"))
    assert (status, second) == ("failed", ("complete", None))
    assert "diverged" in error
    call = """SELECT keras.tune('x', 'customers', 'churned', '{"lr": 1e5, "hidden": [16]}', epochs
        => 2)"""
    shop.refuses(call, "22000", "diverged")


def test_the_time_budget_ends_a_search_that_shows_its_progress(connect, shop):
    tune(shop, trials=2)  # which warms the engine
    watcher, began = connect(), time.monotonic()
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(tune, shop, time_budget="3 s", method="random")
        sql = (
            "SELECT phase FROM keras.progress WHERE trials_done > 0 AND trial > 0 AND best_loss > 0"
        )
        assert wait_until(lambda: watcher.rows(sql)) == [("searching",)]
        assert job.result()["version"] == 2
    assert 3 < time.monotonic() - began < 10


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("""space => '{"depth": [1]}'""", "depth"),
        ("""space => '{"dropout": [0.1, 2]}'""", "dropout"),
        ("""space => '{"dropout": []}'""", "no values"),
        ("""space => '{"lr": [1, 0.1, "log"]}'""", "distribution"),
        ("""space => '{"batch_size": ["big"]}'""", "batch_size"),
        ("""space => '{"momentum": [0.9]}'""", "momentum"),
        ("""space => '{"lr": [0.1, 1, "log"]}', method => 'grid'""", "grid"),
        ("method => 'genetic'", "hyperband"),
        ("trials => 0", "trials"),
        ("time_budget => '0'", "time_budget"),
        ("validation_fraction => 0", "held-out"),
    ],
)
def test_bad_input_is_named(shop, options, words):
    shop.refuses(f"SELECT keras.tune('m', 'customers', 'churned', {options})", "22023", words)


def nested(draw):
    kind = draw("kind", "ab")
    return kind, draw(f"{kind}/size", [1, 2, 3] if kind == "a" else [7]), draw("flag", [0, 1])


def test_a_grid_and_a_check_reach_every_branch():
    assert list(grid(nested)) == [*product("a", [1, 2, 3], [0, 1]), *product("b", [7], [0, 1])]
    assert {size for _, size, _ in each_value(nested)} == {1, 2, 3, 7}


def test_tpe_learns_where_the_loss_is_low():
    def late_error(learns):
        sampler, errors = (
            Sampler(lambda draw: draw("x", Interval(0, 1, "linear", False)), 0, learns),
            [],
        )
        for key in range(60):
            errors.append(abs(sampler.ask(key) - 0.8))
            sampler.tell(key, errors[-1])
        return np.median(errors[20:])

    assert late_error(True) < late_error(False) / 2
