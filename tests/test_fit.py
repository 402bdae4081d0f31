import json

import keras
import numpy as np
import pytest
from keras import layers
from sklearn.metrics import roc_auc_score

from support import COMPILE, layer, net, sequential

IN_ORDER = "batch_size=16, shuffle=False"


def test_summary_has_madlibs_layout(iris):
    iris.run("SELECT validation_preprocessor_dl('iris', 'held', 'y', 'x', 'packed')")
    summary = iris.fit(
        fit=" epochs=4 ",
        iterations=5,
        validation_table="held",
        metrics_compute_frequency=2,
        name="n",
    )
    assert " ".join(summary) == (
        "source_table model dependent_varname independent_varname model_arch_table model_id "
        "compile_params fit_params num_iterations validation_table object_table "
        "metrics_compute_frequency name description model_type model_size start_training_time "
        "end_training_time metrics_elapsed_time madlib_version num_classes dependent_vartype "
        "normalizing_const metrics_type loss_type training_metrics_final training_loss_final "
        "training_metrics training_loss validation_metrics_final validation_loss_final "
        "validation_metrics validation_loss metrics_iters y_class_values"
    )
    assert (
        summary.items()
        >= {
            "compile_params": COMPILE,
            "fit_params": " epochs=4 ",
            "metrics_iters": [2, 4, 5],
            "metrics_type": ["accuracy"],
            "loss_type": "categorical_crossentropy",
            "model_size": 67 * 4 / 1024,
            "num_classes": [3],
            "normalizing_const": 8,
            "name": "n",
            "training_loss_final": summary["training_loss"][-1],
            "y_class_values": ["setosa", "versicolor", "virginica"],
        }.items()
    )
    assert summary["training_metrics_final"] > 0.9
    assert summary["validation_loss"] == pytest.approx(summary["training_loss"], rel=1e-5)
    assert summary["start_training_time"] < summary["end_training_time"]
    assert sorted(summary["metrics_elapsed_time"]) == summary["metrics_elapsed_time"]
    assert f" {summary['madlib_version']}," in iris.value("SELECT madlib.version()")
    assert iris.value("SELECT model_arch::text FROM model") == net([4], 3)


def test_each_iteration_sends_a_message(iris):
    iris.messages.clear()
    iris.fit(iterations=3)
    assert [text[:16] for text in iris.messages] == [f"iteration {at} of 3" for at in (1, 2, 3)]
    assert ["accuracy" in text for text in iris.messages] == [False, False, True]


def test_evaluate_reproduces_the_final_figures(trained):
    trained.run("SELECT madlib_keras_evaluate('model', 'packed', 'scores')")
    summary = trained.record("model_summary")
    assert trained.record("scores") == {
        "loss": pytest.approx(summary["training_loss_final"], rel=1e-5),
        "metric": pytest.approx(summary["training_metrics_final"], rel=1e-5),
        "metrics_type": ["accuracy"],
        "loss_type": "categorical_crossentropy",
    }


def test_d4_without_a_metric_its_columns_are_null(iris):
    summary = iris.fit(compile="optimizer=sgd, loss=mse")
    iris.run("SELECT madlib_keras_evaluate('model', 'packed', 'scores')")
    assert [
        summary[key] for key in ("metrics_type", "training_metrics", "training_metrics_final")
    ] == [None] * 3
    assert iris.rows("SELECT metric, metrics_type, loss_type FROM scores") == [(None, None, "mse")]


def test_d10_setseed_repeats_a_run_whatever_ran_between(iris):
    hidden = layer("Dense", units=8), layer("Dropout", rate=0.3), layer("BatchNormalization")
    iris.load(sequential([4], *hidden, layer("Dense", units=3, activation="softmax")))
    for name, seed in (("a", 0.5), ("other", 0.6), ("b", 0.5)):
        iris.run(f"SELECT setseed({seed})")
        iris.fit(name, model_id=2, iterations=3)
    assert (iris.weights("a") == iris.weights("b")).all()
    assert (iris.weights("a") != iris.weights("other")).any()


def test_d17_buffers_do_not_change_the_result(iris):
    for size in (1, 37, 150):
        iris.run(
            f"SELECT validation_preprocessor_dl('iris', 'p{size}', 'y', 'x', 'packed', {size})"
        )
        iris.run("SELECT setseed(0)")
        iris.fit(f"m{size}", source=f"p{size}", fit="epochs=3", iterations=2)
    assert (iris.weights("m1") == iris.weights("m37")).all()
    assert (iris.weights("m1") == iris.weights("m150")).all()


def test_d17_rows_stored_in_label_order_train_well(iris):
    iris.run("SELECT validation_preprocessor_dl('iris', 'sorted', 'y', 'x', 'packed', 50)")
    assert iris.fit(source="sorted", fit="epochs=30")["training_metrics_final"] > 0.9


def test_d17_auc_is_taken_over_the_whole_table(db):
    x = np.random.default_rng(0).normal(size=(20000, 1))
    y = (x[:, 0] + np.random.default_rng(1).normal(size=20000) > 0).astype(int)
    db.create("s", "x real[], y int", sorted(zip(x, y, strict=True), key=lambda row: row[1]))
    db.run("SELECT training_preprocessor_dl('s', 'shuffled', 'ARRAY[y]', 'x')")
    db.run("SELECT validation_preprocessor_dl('s', 'packed', 'ARRAY[y]', 'x', 'shuffled', 1000)")
    db.load(sequential([1], layer("Dense", units=1, activation="sigmoid", trainable=False)), [1, 0])
    summary = db.fit(compile="optimizer=sgd, loss=binary_crossentropy, metrics=['AUC', 'acc']")
    assert summary["training_metrics_final"] == pytest.approx(roc_auc_score(y, x[:, 0]), abs=1e-3)
    assert summary["training_all_metrics"]["acc"] == [pytest.approx(np.mean((x[:, 0] > 0) == y))]


def test_a_large_buffer_is_read_in_slices_and_in_order(db):
    db.run(
        "CREATE TABLE s AS SELECT array_fill(g / 9001.0, '{501}') x, g % 3 y "
        "FROM generate_series(1, 9001) g"
    )
    db.load(net([501], 3))
    db.run("SELECT training_preprocessor_dl('s', 'whole', 'y', 'x')")
    db.run("SELECT validation_preprocessor_dl('s', 'a', 'y', 'x', 'whole', 9001)")
    db.run("SELECT validation_preprocessor_dl('s', 'b', 'y', 'x', 'whole', 100)")
    for name in "ab":
        db.run("SELECT setseed(0)")
        db.fit(f"m{name}", source=name, fit="batch_size=512")
    assert (db.weights("ma") == db.weights("mb")).all()


@pytest.mark.parametrize("optimizer", ["Adam(lr=0.05, decay=0.1)", "Nadam", "SGD(momentum=0.9)"])
def test_d6_a_warm_start_equals_one_longer_run(iris, optimizer):
    settings = {"compile": f"optimizer={optimizer}, loss=mse", "fit": IN_ORDER}
    iris.load(net([4], 3), np.linspace(-1, 1, 67))
    iris.fit("long", model_id=2, iterations=4, **settings)
    iris.fit(model_id=2, iterations=2, **settings)
    summary = iris.fit(model_id=2, iterations=2, warm_start=True, **settings)
    np.testing.assert_array_equal(iris.weights(), iris.weights("long"))
    assert summary["metrics_iters"] == [2]


def test_a_warm_start_keeps_views_and_grants(trained):
    trained.run(
        "CREATE VIEW v AS SELECT training_loss_final "
        "FROM model_summary; GRANT SELECT ON model TO PUBLIC"
    )
    assert trained.fit(warm_start=True)["training_loss_final"] == trained.value("SELECT * FROM v")
    assert trained.value("SELECT has_table_privilege('public', 'model', 'SELECT')")


def test_edited_weights_drop_the_optimizer_state(trained):
    weights = np.linspace(-1, 1, 67, dtype="f")
    trained.run("UPDATE model SET model_weights = %s", weights.tobytes())
    trained.fit(fit=IN_ORDER, warm_start=True)
    assert any("optimizer starts anew" in text for text in trained.messages)
    trained.fit("fresh", fit=IN_ORDER, model_id=trained.load(net([4], 3), weights))
    np.testing.assert_array_equal(trained.weights(), trained.weights("fresh"))


def test_a_frozen_model_repeats_its_figures(trained):
    frozen = json.loads(net([4], 3))
    for entry in frozen["config"]["layers"][1:]:
        entry["config"]["trainable"] = False
    before = trained.record("model_summary")
    model_id = trained.load(json.dumps(frozen))
    after = trained.fit(
        model_id=model_id, iterations=2, warm_start=True, metrics_compute_frequency=1
    )
    assert after["training_loss"] == pytest.approx([before["training_loss_final"]] * 2, abs=1e-6)
    assert after["training_metrics"] == [before["training_metrics_final"]] * 2


@pytest.mark.parametrize("functional", [False, True])
def test_transfer_learning_leaves_frozen_layers_in_place(iris, functional):
    stack = [
        layers.Dense(5, trainable=False),
        layers.BatchNormalization(trainable=False),
        layers.Dense(3, "softmax"),
    ]
    model = keras.Sequential([keras.Input([4]), *stack])
    iris.load(keras.Model(model.inputs, model.outputs) if functional else model)
    iris.fit(model_id=2)
    changed = iris.weights() != iris.weights("arch WHERE model_id = 2")
    assert not changed[:45].any()
    assert changed[45:].all()


def test_regression_fits_fractional_targets(db):
    db.run(
        "CREATE TABLE s AS SELECT g id, ARRAY[g / 100.0] x, 0.3 * g / 100 + 0.25 y "
        "FROM generate_series(1, 100) g"
    )
    db.run("SELECT training_preprocessor_dl('s', 'packed', 'ARRAY[y]', 'x')")
    db.load(sequential([1], layer("Dense", units=1)))
    db.fit(compile="optimizer=SGD(lr=0.3), loss=mse, metrics=['mae']", fit="epochs=100")
    assert db.weights() == pytest.approx([0.3, 0.25], abs=1e-3)
    db.run("SELECT madlib_keras_predict('model', 's', 'id', 'x', 'out', 'response')")
    assert db.value("SELECT max(abs(prob - y)) FROM out JOIN s USING (id)") < 1e-3


@pytest.mark.parametrize("label", ["y", "ARRAY[id / 50]"])
def test_v41_sparse_losses_equal_dense_ones(iris, label):
    iris.load(net([4], 3), np.linspace(-1, 1, 67))
    iris.run("SELECT setseed(0.1)")
    iris.run(f"SELECT training_preprocessor_dl('iris', 'p', '{label}', 'x', 40, 8)")
    dense = iris.fit("dense", model_id=2, fit=IN_ORDER)
    params = COMPILE.replace("'cat", "'sparse_cat").replace(
        "']", "', 'sparse_categorical_accuracy']"
    )
    sparse = iris.fit(source="p", model_id=2, fit=IN_ORDER, compile=params)
    np.testing.assert_allclose(iris.weights(), iris.weights("dense"), atol=1e-4)
    assert list(sparse["training_all_metrics"].values()) == [dense["training_metrics"]] * 2


def test_a_class_number_out_of_range_is_refused(iris):
    iris.run("SELECT training_preprocessor_dl('iris', 'p', 'ARRAY[id]', 'x')")
    params = "optimizer=sgd, loss=sparse_categorical_crossentropy"
    iris.refuses(
        f"SELECT madlib_keras_fit('p', 'm', 'arch', 1, '{params}', '', 1)", "22000", "0 to 2"
    )


def test_d4_d18_several_inputs_outputs_and_losses(iris):
    inputs = [keras.Input([2], name=name) for name in ("z", "a")]
    joined = layers.Concatenate()(inputs)
    outputs = {"kind": layers.Dense(3, "softmax")(joined), "amount": layers.Dense(1)(joined)}
    model = keras.Model(inputs, list(outputs.values()))
    iris.load(model)
    features, labels = "x[1:2], x[3:4]", "y, ARRAY[x[1]]"
    iris.run(f"SELECT training_preprocessor_dl('iris', 'p', '{labels}', '{features}')")
    params = "optimizer=adam, loss=[categorical_crossentropy, mse]"
    params += ", loss_weights=[1, 0.5], metrics=['mae']"
    summary = iris.fit(source="p", model_id=2, compile=params, fit=IN_ORDER)

    x = [iris.unpacked(f'"{name}"', "p") for name in features.split(", ")]
    y = [iris.unpacked("y", "p", "<i2"), iris.unpacked('"ARRAY[x[1]]"', "p")]
    model.compile("adam", ["categorical_crossentropy", "mse"], [1, 0.5])
    model.fit(x, y, batch_size=16, shuffle=False, verbose=0)
    errors = [np.abs(out - truth).mean() for out, truth in zip(model(x), y, strict=True)]
    assert summary["num_classes"] == [3, 1]
    assert summary["training_loss_final"] == pytest.approx(
        model.evaluate(x, y, verbose=0)[0], rel=1e-4
    )
    assert summary["training_metrics_final"] == pytest.approx(errors[0], rel=1e-4)
    assert summary["training_all_metrics"]["ARRAY[x[1]].mae"] == [
        pytest.approx(errors[1], rel=1e-4)
    ]
    iris.run(f"SELECT madlib_keras_predict('model', 'iris', 'id', '{features}', 'out', 1)")
    assert iris.rows("SELECT class_name, count(*) FROM out GROUP BY 1 ORDER BY 1") == [
        ("ARRAY[x[1]]", 150),
        ("y", 150),
    ]


def test_steps_per_epoch_goes_on_where_it_stopped(iris):
    iris.load(net([4], 3), np.linspace(-1, 1, 67))
    for name, more in (
        ("a", ""),
        ("b", "steps_per_epoch=5, epochs=2"),
        ("c", "steps_per_epoch=99, epochs=3, initial_epoch=2"),
    ):
        iris.fit(name, model_id=2, fit=f"{IN_ORDER}, {more}")
        np.testing.assert_array_equal(iris.weights(name), iris.weights("a"))


def test_d14_other_columns_map_by_position_and_a_mismatch_warns(trained):
    trained.run("CREATE VIEW other AS SELECT id, x features, upper(y) kind FROM iris")
    trained.run("SELECT training_preprocessor_dl('other', 'p', 'kind', 'features', NULL, 2)")
    trained.run("SELECT madlib_keras_evaluate('model', 'p', 'scores')")
    assert 'differ in the classes of "y" and normalizing_const' in trained.messages[-1]
    assert trained.record("scores")["loss"] > trained.record("model_summary")["training_loss_final"]


def test_a_diverging_fit_records_nan(iris):
    iris.load(net([4], 3, "linear"))
    summary = iris.fit(
        model_id=2, compile="optimizer=SGD(lr=1e20), loss=mse, metrics=['mae', 'mse']"
    )
    assert np.isnan(summary["training_loss_final"])
