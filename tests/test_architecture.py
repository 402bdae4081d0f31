"""Keras 2 and 3 JSON builds the model that it describes, and nothing else gets through."""

import json
import random

import keras
import numpy as np
import pytest
from keras import layers

from pgkeras.errors import PgKerasError
from pgkeras.model import allowlist
from pgkeras.model.architecture import parse_architecture
from support import flat, layer, sequential

OLD_INITIALIZER = layer(
    "VarianceScaling", scale=1.0, mode="fan_avg", distribution="normal", seed=None, dtype="float32"
)


def old_dense(name, units, **more):
    return layer("Dense", name=name, units=units, kernel_initializer=OLD_INITIALIZER, **more)


def node(entry, *calls):
    return entry | {"name": entry["config"]["name"], "inbound_nodes": list(calls)}


def old_input(name, *shape):
    return node(
        layer("InputLayer", name=name, batch_input_shape=[None, *shape], sparse=False, ragged=False)
    )


def old_model(kind, config, version="2.2.4-tf"):
    return {"class_name": kind, "config": config, "keras_version": version, "backend": "tensorflow"}


def graph(nodes, inputs, outputs, name="model"):
    return {"name": name, "layers": nodes, "input_layers": inputs, "output_layers": outputs}


def predictions(db, architecture, x, weights=None):
    db.create("t", "id int, x real[]", enumerate(x))
    db.load(json.dumps(architecture) if isinstance(architecture, dict) else architecture, weights)
    db.run("SELECT madlib_keras_predict_byom('arch', 1, 't', 'id', 'x', 'out')")
    return db.probabilities("out")


FIRST = old_dense("d", 2, batch_input_shape=[None, 3], dtype="float32")
WIRED = graph(
    [old_input("in", 3), node(old_dense("a/b", 2), [["in", 0, 0, {}]])],
    [["in", 0, 0]],
    [["a/b", 0, 0]],
)
X = np.random.default_rng(0).normal(size=(5, 3)).astype("f")
KERNEL, BIAS = np.arange(6.0).reshape(3, 2) / 4, np.array([1, -1])


@pytest.mark.parametrize(
    "architecture",
    [
        old_model("Sequential", [FIRST], "2.1.6"),
        old_model("Sequential", {"name": "s", "layers": [FIRST]}),
        old_model("Sequential", {"name": "s", "layers": [old_input("in", 3), FIRST]}),
        old_model("Sequential", {"layers": [old_dense("d", 2)], "build_input_shape": [None, 3]}),
        old_model("Sequential", {"layers": [layer("Model", **WIRED)]}),
        old_model("Model", WIRED),
        old_model("Functional", WIRED, "2.10.0"),
    ],
)
def test_keras2_flavours(db, architecture):
    np.testing.assert_allclose(
        predictions(db, architecture, X, flat([KERNEL, BIAS])), X @ KERNEL + BIAS, atol=1e-6
    )


def test_keras2_nested_models_merges_and_weight_order(db):
    nodes = [
        old_input("x", 3),
        node(old_dense("last", 2, use_bias=False), [["join", 0, 0]]),
        node(layer("Model", **WIRED), [["x", 0, 0, {}]]),
        node(layer("Concatenate", name="join", axis=-1), [["model", 1, 0, {}], ["x", 0, 0, {}]]),
    ]
    last = np.arange(10.0).reshape(5, 2)
    architecture = old_model("Model", graph(nodes, [["x", 0, 0]], [["last", 0, 0]], "outer"))
    expected = np.hstack([X @ KERNEL + BIAS, X]) @ last
    np.testing.assert_allclose(
        predictions(db, architecture, X, flat([last, KERNEL, BIAS])), expected, atol=1e-5
    )


def test_keras2_hard_sigmoid_keeps_its_slope(db):
    architecture = old_model("Sequential", [FIRST, layer("Activation", activation="hard_sigmoid")])
    expected = np.clip(0.2 * (X @ KERNEL + BIAS) + 0.5, 0, 1)
    np.testing.assert_allclose(
        predictions(db, architecture, X, flat([KERNEL, BIAS])), expected, atol=1e-6
    )


def attention():
    tokens = keras.Input([None], dtype="int32")
    x = layers.Embedding(9, 4, mask_zero=True)(tokens)
    x = layers.Bidirectional(layers.LSTM(2, return_sequences=True))(x)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 2)(x, x, use_causal_mask=True))
    x = keras.ops.mean(x * 2 + x[:, :1], axis=1)
    return keras.Model(tokens, {"out": layers.Dense(2, activation=layers.LeakyReLU(0.1))(x)})


def nested():
    inputs = keras.Input([6])
    inner = keras.Sequential(
        [
            layers.Reshape([3, 2]),
            layers.Conv1D(2, 2, activation="relu"),
            layers.MaxPooling1D(),
            layers.Flatten(),
        ]
    )
    middle = keras.Input([2])
    head = keras.Model(middle, layers.Dense(3, "gelu", kernel_constraint="max_norm")(middle))
    normalization = layers.Normalization()
    normalization.adapt(np.random.default_rng(0).normal(3, 2, size=(20, 6)))
    return keras.Model(inputs, head(inner(normalization(inputs))))


def shared_convolution():
    inputs = keras.Input([6])
    convolved = layers.Conv1D(2, 2, activation="relu", bias_initializer="ones")(
        layers.Reshape([6, 1])(inputs)
    )
    branches = [layers.Flatten()(x) for x in (layers.MaxPooling1D()(convolved), convolved)]
    return keras.Model(inputs, layers.Concatenate()(branches))


@pytest.mark.parametrize("build", [attention, nested, shared_convolution])
def test_d12_keras3_models_give_keras_answers(db, build):
    model, x = build(), np.random.default_rng(0).integers(0, 9, (5, 6))
    expected = keras.tree.flatten(model.predict(x, verbose=0))[0]
    np.testing.assert_allclose(predictions(db, model, x), expected, atol=1e-5)


def test_a_model_refused_for_its_size_is_never_allocated(db):
    db.create("one", "id int, x real[]", [(1, [1.0])])
    db.load(sequential([1], layer("Dense", units=10**12)), [0], table="huge")
    db.refuses("SELECT madlib_keras_predict_byom('huge', 1, 'one', 'id', 'x', 'out')", "54000")
    model = keras.Sequential([keras.Input([3]), keras.Sequential([layers.Dense(7)])])
    np.testing.assert_allclose(predictions(db, model, X), model(X), atol=1e-6)


def test_every_allowed_name_exists_in_keras():
    for module, names in (
        (keras.layers, allowlist.LAYERS),
        (keras.activations, allowlist.ACTIVATIONS),
        *((getattr(keras, f"{role}s"), names) for role, names in allowlist.HELPERS.items()),
        *(
            (__import__(name, fromlist=["_"]), names)
            for name, names in allowlist.OPERATIONS.items()
        ),
    ):
        assert [name for name in names if not hasattr(module, name)] == []


@pytest.mark.parametrize(
    ("entry", "named"),
    [
        (layer("Lambda", function="code"), "Lambda"),
        (layer("TFOpLambda", function="io.read_file"), "TFOpLambda"),
        (layer("TFSMLayer", filepath="model"), "TFSMLayer"),
        (layer("TimeDistributed", layer=layer("TorchModuleWrapper")), "TorchModuleWrapper"),
        (layer("Dense", units=1) | {"module": "mine"}, "mine.Dense"),
        (
            layer(
                "Dense",
                units=1,
                activation={"class_name": "function", "module": "os", "config": "getcwd"},
            ),
            "getcwd",
        ),
        (layer("Dense", units=1, activation=layer("__lambda__", value="")), "__lambda__"),
        (layer("Dense", units=1, kernel_initializer=layer("Mine")), "Mine"),
        (layer("Dense", units=layer("function")), "function"),
        (layer("Dense", units=1, dtype="int8_from_float32"), "dtype"),
        (layer("IntegerLookup", vocabulary="words"), "file name"),
        (layer("Flatten", data_format="a/b"), "a/b"),
        (layer("LSTM", units=1, stateful=True), "stateful"),
        (layer("LSTM", units=1, time_major=True), "time_major"),
    ],
)
def test_d3_code_and_files_are_refused(entry, named):
    with pytest.raises(PgKerasError, match=named) as caught:
        parse_architecture(sequential([4], entry))
    assert caught.value.sqlstate == "0A000"


def test_d3_the_refusal_reaches_sql(iris):
    iris.load(sequential([4], layer("Lambda", function="code")))
    call = "SELECT madlib_keras_fit('packed', 'm', 'arch', 2, 'optimizer=sgd, loss=mse', '', 1)"
    iris.refuses(call, "0A000", '"Lambda"')


@pytest.mark.parametrize(
    "text",
    [
        "[" * 100_000,
        "[" * 70 + "]" * 70,
        " " * 16_000_001,
        sequential([1], *[layer("ReLU")] * 5001),
    ],
    ids=["very deep", "deep", "long", "many layers"],
)
def test_oversized_architectures_are_refused(text):
    with pytest.raises(PgKerasError) as caught:
        parse_architecture(text)
    assert caught.value.sqlstate == "54000"


def test_a_mutated_architecture_is_refused_or_names_only_keras():
    generator = random.Random(0)
    originals = [attention().to_json(), nested().to_json(), json.dumps(old_model("Model", WIRED))]
    intruder = {"class_name": "Intruder", "module": "intruder", "config": {}}
    accepted = 0
    for _ in range(3000):
        root = parent = json.loads(generator.choice(originals))
        while True:
            key = generator.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
            if (
                not (parent[key] and isinstance(parent[key], dict | list))
                or generator.random() < 0.15
            ):
                break
            parent = parent[key]
        parent[key] = generator.choice([None, 1, "", [], {}, [[]], intruder, [intruder]])
        try:
            assert "ntruder" not in parse_architecture(json.dumps(root)).config
            accepted += 1
        except PgKerasError:
            pass
    assert 300 < accepted < 2700
