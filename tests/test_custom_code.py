"""Object tables, installed modules and TensorBoard: all that only a superuser can bring in."""

import tempfile
from itertools import count
from pathlib import Path

import dill
import keras
import numpy as np
import pytest
import tensorflow as tf

from support import layer

_tables = count()
SQUARED = """
def function(y_true, y_pred):
    import keras.backend as K
    return K.square(y_pred - y_true)
"""
PROCESS = """
def function(y_true, y_pred):
    import os
    return 0 * y_pred + os.getpid() % 100000
"""
MODULE = """
    import keras

    @keras.saving.register_keras_serializable("ours")
    class Scaled(keras.layers.Layer):
        def __init__(self, by=1.0, **options):
            super().__init__(**options)
            self.by = by

        def build(self, shape):
            self.gain = self.add_weight(shape=shape[1:], initializer="ones")

        def call(self, x):
            return x * self.gain * self.by

        def get_config(self):
            return super().get_config() | {"by": self.by}

    class Upper(keras.losses.Loss):
        def call(self, truth, output):
            return keras.ops.mean(keras.ops.maximum(0.9 * (truth - output), 0.1 * (output -
                truth)), -1)

    def below(truth, output):
        return keras.ops.cast(truth < output, "float32")
"""


def pickled(source):
    names = {}
    exec(source, names)
    return dill.dumps(names["function"])


@pytest.fixture
def objects(admin):
    name = f"objects{next(_tables)}"
    admin.run("SELECT load_custom_function(%s, %s, 'Squared', 'about')", name, pickled(SQUARED))
    yield name
    admin.run(f"DROP TABLE IF EXISTS madlib.{name}")


@pytest.fixture
def module(admin):
    yield admin.rows("SELECT * FROM keras.install_module('ours', %s)", MODULE)
    admin.run("SELECT keras.drop_module('ours')")


def test_a_custom_loss_and_metric_train_and_evaluate(iris, admin, objects):
    admin.run("SELECT load_top_k_accuracy_function(%s, 5)", objects)
    assert iris.rows(f"SELECT id, name, description FROM madlib.{objects} ORDER BY id") == [
        (1, "Squared", "about"),
        (2, "top_5_accuracy", "returns top_5_accuracy"),
    ]
    params = "optimizer=adam, loss={}, metrics=['top_5_accuracy']"
    for model in ("mse", "Squared"):
        iris.run("SELECT setseed(0)")
        summary = iris.fit(f"by_{model}", params.format(model), "epochs=3", object_table=objects)
    np.testing.assert_allclose(iris.weights("by_squared"), iris.weights("by_mse"), atol=1e-5)
    assert (summary["object_table"], summary["training_metrics_final"]) == (f"madlib.{objects}", 1)
    iris.run("SELECT madlib_keras_evaluate('by_squared', 'packed', 'scores')")
    assert iris.record("scores")["loss"] == pytest.approx(summary["training_loss_final"])
    grid = "$${'loss': ['Squared'], 'optimizer': ['adam', 'sgd']}$$"
    iris.run(
        f"SELECT generate_model_configs('arch', 'choices', '{{1}}', {grid}, '{{}}', "
        f"object_table => 'madlib.{objects}')"
    )
    iris.run("SELECT madlib_keras_fit_multiple_model('packed', 'many', 'choices', 1, false)")
    assert iris.value("SELECT count(training_loss_final) FROM many_info") == 2


def test_the_top_k_pickle_is_a_named_function(db):
    function = dill.loads(db.value("SELECT top_k_categorical_acc_pickled(2, 'best_two')"))
    assert function.__name__ == "best_two"
    assert list(function(np.eye(3, dtype="f"), np.float32([[0.5, 0.3, 0.2]] * 3))) == [1, 1, 0]


def test_loading_and_deleting(db, admin, objects):
    load = "SELECT load_custom_function(%s, %s, %s)"
    db.refuses(load, "42501", "superuser", values=[objects, b"not read", "f"])
    db.refuses(f"SELECT delete_custom_function('{objects}', 1)", "42501", "superuser")
    for values, sqlstate, words in [
        ([objects, b"junk", "f"], "22023", "unpickle"),
        ([objects, dill.dumps(3), "f"], "22023", "unpickle"),
        ([objects, None, "f"], "22004", "object"),
        ([objects, pickled(SQUARED), None], "22004", "name"),
        ([objects, pickled(SQUARED), "Squared"], "42710", "Squared"),
        (["pg_temp.t", pickled(SQUARED), "f"], "42602", "schema madlib"),
        (["t UNION pg_temp.u", pickled(SQUARED), "f"], "22023", "invalid table name"),
    ]:
        admin.refuses(load, sqlstate, words, values=values)
    admin.refuses(f"SELECT load_top_k_accuracy_function('{objects}', 0)", "22023", "k must")
    admin.refuses(f"SELECT delete_custom_function('{objects}', 'squared')", "42704", "squared")
    admin.run(load, objects, pickled(SQUARED), "other")
    admin.run(
        f"SELECT delete_custom_function('{objects}', 1), "
        f"delete_custom_function('{objects}', 'other')"
    )
    assert admin.value(f"SELECT to_regclass('madlib.{objects}')") is None


def test_d2_the_tables_owner_and_writers_are_checked_at_every_use(iris, admin, objects):
    iris.fit(compile="optimizer=adam, loss=Squared", object_table=objects)
    evaluate = "SELECT madlib_keras_evaluate('model', 'packed', 'scores')"
    admin.run(f"GRANT UPDATE (object) ON madlib.{objects} TO analyst")
    iris.refuses(evaluate, "42501", "can be written")
    admin.run(f"ALTER TABLE madlib.{objects} OWNER TO analyst")
    iris.refuses(evaluate, "42501", "not owned by a superuser")
    iris.run(f"CREATE TABLE mine AS TABLE madlib.{objects}")
    iris.run("UPDATE model_summary SET object_table = current_schema() || '.mine'")
    iris.refuses(evaluate, "42602", "schema madlib")


def test_a_worker_that_has_unpickled_serves_one_role(iris, admin, objects):
    admin.run("SELECT load_custom_function(%s, %s, 'process')", objects, pickled(PROCESS))
    params = "optimizer=adam, loss=mse, metrics=['process']"
    found = [
        round(session.fit(f"m{at}", params, object_table=objects)["training_metrics_final"])
        for at, session in enumerate([iris, iris, admin])
    ]
    assert found[0] == found[1] != found[2]


def test_an_installed_module_can_be_named_in_both_doors(shop, iris, module):
    assert module == [("Scaled", "layer"), ("Upper", "function"), ("below", "function")]
    assert shop.rows("SELECT name, kind FROM keras.custom_code") == module
    layers = [
        layer("Scaled", by=2.0) | {"module": "mine", "registered_name": "ours>Scaled"},
        layer("Dense", units=1),
    ]
    options = {"loss": "Upper", "metrics": ["below"], "learning_rate": 1.0, "features": ["age"]}
    result = shop.train(
        "m", "customers", "monthly_fee", architecture=layer("Sequential", layers=layers), **options
    )
    assert result["metrics"]["below"] == pytest.approx(0.9, abs=0.06)
    assert (
        len(
            shop.value(
                "SELECT keras.predict_array('m', '[30]', split_part(item, ' ', 2)) "
                "FROM keras.summary('m') WHERE value LIKE 'Scaled%'"
            )
        )
        == 2
    )
    shop.run("SELECT keras.import_model('copy', keras.export_model('m'))")
    iris.load(keras.Sequential([keras.Input([4]), keras.layers.Dense(3)]))
    assert (
        iris.fit(compile="optimizer=adam, loss=Upper, metrics=['below']", model_id=2)["loss_type"]
        == "Upper"
    )


def test_only_a_superuser_installs_sound_modules(db, admin, guest, module):
    install = "SELECT keras.install_module('other', %s)"
    db.refuses(install, "42501", "superuser", values=["def f(a, b): pass"])
    db.refuses("SELECT keras.drop_module('ours')", "42501", "superuser")
    for source, words in [
        ("import absent", "absent"),
        ("x = 1", "offers no"),
        ("def mse(a, b): pass", "in Keras"),
        ("def below(a, b): pass", 'module "ours"'),
    ]:
        admin.refuses(install, "22023", words, values=[source])
    admin.run(f"GRANT pg_write_all_data TO {guest.role}")
    guest.refuses("UPDATE keras_private.modules SET source = ''", "42501", "superuser")
    admin.run(f"REVOKE pg_write_all_data FROM {guest.role}")


def test_tensorboard_logs(iris, admin):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o777)
        board = f"epochs=2, callbacks=[TensorBoard(log_dir='{folder}/run', histogram_freq=2)]"
        summary = admin.fit(fit=board, iterations=2, validation_table="packed")
        found = {
            (file.parent.name, value.tag, event.step): value
            for file in Path(folder, "run0").glob("*/events.*")
            for event in tf.compat.v1.train.summary_iterator(str(file))
            for value in event.summary.value
        }
        admin.run(f"COPY (SELECT) TO PROGRAM 'rm -r {folder}/run0'")  # the server's account owns it
    assert {step for side, tag, step in found if (side, tag) == ("train", "epoch_loss")} == {
        0,
        1,
        2,
        3,
    }
    assert (
        found["validation", "epoch_accuracy", 3].simple_value == summary["validation_metrics_final"]
    )
    assert sum(value.histo.num for (_, _, step), value in found.items() if step == 1) == 67
    call = "SELECT madlib_keras_fit('packed', 'm', 'arch', 1, 'optimizer=sgd, loss=mse', %s, 1)"
    admin.refuses(
        call, "58030", "PG_VERSION", values=["callbacks=[TensorBoard(log_dir='PG_VERSION/')]"]
    )
