"""Models from elsewhere give their own answers, and nothing else in their files is used."""

import io
import json
import zipfile

import h5py
import keras
import numpy as np
import onnx
import pytest
from keras import layers
from onnx import helper

from support import flat, layer

X = np.random.default_rng(0).normal(size=(6, 3)).astype("f")
KERNEL = np.arange(6, dtype="f").reshape(3, 2) / 4
IMPORT = "SELECT keras.import_model('m', %s)"


def saved(model, path):
    model.save(path)
    return path.read_bytes()


def outputs(db, x=X):
    return np.array([db.value("SELECT keras.predict_array('m', %s)", row.tolist()) for row in x])


def classifier():
    inner = keras.Sequential([layers.Dense(4), layers.BatchNormalization(), layers.Dense(4)])
    model = keras.Sequential([keras.Input([3]), inner, layers.Dense(3, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(X, np.arange(6) % 3, verbose=0)
    return model


def onnx_file(batch="rows", kernel=None, **node):
    ends = [helper.make_tensor_value_info(n, 1, [batch, w]) for n, w in (("x", 3), ("y", 2))]
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"], **node)],
        "g",
        ends[:1],
        ends[1:],
        [kernel or onnx.numpy_helper.from_array(KERNEL, "w")],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])
    return model.SerializeToString()


def keras2_weights(file):
    file.attrs["layer_names"], file.attrs["keras_version"] = [b"d"], b"2.2.4"
    group = file.create_group("d")
    group.attrs["weight_names"] = [b"d/kernel:0"]
    group["d/kernel:0"] = KERNEL


def hdf5(fill):
    data = io.BytesIO()
    with h5py.File(data, "w") as file:
        fill(file)
    return data.getvalue()


KERAS2 = json.dumps(
    {
        "class_name": "Sequential",
        "keras_version": "2.2.4",
        "config": [layer("Dense", name="d", units=2, use_bias=False, batch_input_shape=[None, 3])],
    }
)


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_a_keras_file_scores_evaluates_and_trains_on(db, tmp_path, suffix):
    model = classifier()
    db.run(
        "SELECT keras.import_model('m', %s, '{a, b, c}', '{x, y, z}', target => 'kind')",
        saved(model, tmp_path / f"m.{suffix}"),
    )
    expected = model.predict(X, verbose=0)
    np.testing.assert_allclose(outputs(db), expected, atol=1e-5)
    rows = [(*x.tolist(), "xyz"[best]) for x, best in zip(X, expected.argmax(axis=1), strict=True)]
    db.create("t", "a real, b real, c real, kind text", rows * 5)
    assert dict(db.rows("SELECT * FROM keras.evaluate('m', 't')"))["accuracy"] == 1
    assert db.train("m", "t", None, warm_start=True, epochs=1)["version"] == 2


def test_named_inputs_and_outputs_keep_their_weights(db, tmp_path):
    left, right = keras.Input([3], name="left"), keras.Input([3], name="right")
    ends = {"z": layers.Dense(1)(left), "a": layers.Dense(1)(right)}
    model = keras.Model({"right": right, "left": left}, ends)
    db.run(
        "SELECT keras.import_model('m', %s, '{left, right}')", saved(model, tmp_path / "m.keras")
    )
    expected = model({"left": X[:1], "right": X[1:2]})
    row = json.dumps({"left": X[0].tolist(), "right": X[1].tolist()})
    found = db.value("SELECT keras.predict_array('m', %s)", row)
    assert found == pytest.approx(flat([expected["a"], expected["z"]]), abs=1e-5)


@pytest.mark.parametrize("data", [hdf5(keras2_weights), KERNEL.tobytes()], ids=["h5", "floats"])
def test_keras_2_json_with_weights(db, data):
    db.run("SELECT keras.import_model('m', %s, architecture => %s)", data, KERAS2)
    np.testing.assert_allclose(outputs(db), X @ KERNEL, atol=1e-5)


@pytest.mark.parametrize("batch", ["rows", 1, 4])
def test_onnx_scores_in_the_engine(db, batch):
    db.run("SELECT keras.import_model('m', %s, '{x}', '{no, yes}')", onnx_file(batch))
    db.create("t", "x real[]", [(row,) for row in X])
    scores = db.array("SELECT probability FROM keras.predict('m', 't')")
    np.testing.assert_allclose(scores, keras.ops.softmax(X @ KERNEL)[:, 1], atol=1e-5)
    assert db.summary("m")["runtime"] == "engine (ONNX Runtime)"
    assert db.value("SELECT keras.export_model('m', 'onnx')") == onnx_file(batch)
    db.refuses("SELECT keras.export_model('m', 'keras')", "0A000", "imported ONNX")


def test_encoders_turn_columns_into_its_input(db):
    encoders = json.dumps({"age": {"centre": 40, "scale": 10}, "plan": {"one_hot": ["a", "b"]}})
    db.run(
        "SELECT keras.import_model('m', %s, '{age, plan}', encoders => %s)", onnx_file(), encoders
    )
    found = db.value("""SELECT keras.predict_array('m', '{"age": 60, "plan": "b"}')""")
    assert found == pytest.approx([2, 0, 1] @ KERNEL)
    sql = "SELECT keras.import_model('m', %s, {})"
    for options, words in [
        ("'{a, b}'", "2 values"),
        ("classes => '{a, b, c}'", "3 different classes"),
        ("""encoders => '{"x": {}}'""", '"x"'),
        ("""encoders => '{"input": {"scale": 0}}'""", "not 0"),
    ]:
        db.refuses(sql.format(options), "22023", words, values=[onnx_file()])


def test_a_madlib_model(trained):
    trained.run("SELECT keras.import_madlib('m', 'model')")
    trained.run("SELECT madlib_keras_predict('model', 'iris', 'id', 'x', 'out')")
    ours, theirs = trained.array(
        "SELECT keras.predict_proba('m', i, class_value), prob FROM iris i JOIN out USING (id)"
    ).T
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert trained.train("m", "packed", None, warm_start=True, epochs=1)["version"] == 2


def test_an_export_can_be_imported(shop):
    shop.train_by_default(
        "churn",
        "customers",
        "churned",
        features=["monthly_fee"],
        encoders={"monthly_fee": "raw"},
        epochs=1,
    )
    for form in ("keras", "onnx"):
        shop.run(
            "SELECT keras.import_model('m', keras.export_model('churn', %s), "
            "'{monthly_fee}', '{f, t}')",
            form,
        )
        pairs = shop.array(
            "SELECT keras.predict_proba('m', c), keras.predict_proba('churn', c) "
            "FROM customers c LIMIT 20"
        )
        np.testing.assert_allclose(*pairs.T, atol=1e-5)


def test_what_reaches_outside_a_file_is_refused(db, tmp_path):
    elsewhere = str(tmp_path / "elsewhere")
    external = onnx.numpy_helper.from_array(KERNEL, "w")
    onnx.external_data_helper.set_external_data(external, "elsewhere")
    virtual = h5py.VirtualLayout((1,), "f")
    virtual[:] = h5py.VirtualSource(elsewhere, "x", (1,))
    linked = hdf5(lambda file: file.update(x=h5py.ExternalLink(elsewhere, "/")))

    def keras_file(config, weights):
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as archive:
            archive.writestr("config.json", config)
            archive.writestr("model.weights.h5", weights)
        return data.getvalue()

    code = keras.Sequential([keras.Input([3]), layers.Lambda(lambda x: x)])
    for data, sqlstate, words in [
        (saved(code, tmp_path / "m.keras"), "0A000", "Lambda"),
        (saved(code, tmp_path / "m.h5"), "0A000", "Lambda"),
        (linked, "0A000", "a link"),
        (keras_file(KERAS2, linked), "0A000", "a link"),
        (hdf5(lambda f: f.create_dataset("x", (1,), "f", external=elsewhere)), "0A000", "external"),
        (hdf5(lambda f: f.create_virtual_dataset("x", virtual)), "0A000", "external"),
        (hdf5(lambda f: f.create_dataset("x", (1,), "f", compression="lzf")), "0A000", "plug-in"),
        (hdf5(lambda f: f.create_dataset("x", (10**6, 10**6), "f")), "54000", "bytes"),
        (hdf5(keras2_weights), "22023", "no architecture"),
        (keras_file(KERAS2, hdf5(keras2_weights)), "22000", "incomplete"),
        (onnx_file(kernel=external), "0A000", "external data"),
        (onnx_file(domain="com.example"), "0A000", "com.example.MatMul"),
        (b"PK\x03\x04 cut short", "22000", "damaged"),
        (b"\x80\x04K\x01.", "22000", "no .keras"),
        (b"", "22004", "empty"),
    ]:
        db.refuses(IMPORT, sqlstate, words, values=[data])
