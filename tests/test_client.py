"""The Python client."""

import datetime as dt
import re

import keras
import numpy as np
import psycopg
import pytest
import sqlalchemy as sa

from pgkeras.client import Client, predict_array, predict_class, predict_proba
from support import ROOT


@pytest.fixture
def engine(shop, server):
    path = f"-c search_path={shop.value('SELECT current_schema()')}"
    made = sa.create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(server.dsn(user="analyst"), options=path),
    )
    yield made
    made.dispose()


def test_the_guide_runs(engine, capsys):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    exec(code, names := {"engine": engine})
    assert names["trained"].metrics["roc_auc"] > 0.85
    assert len(names["riskiest"]) == 3
    assert re.search(r"churn: .*\d+/\d+.*validation_loss", capsys.readouterr().err)


def test_queries_options_and_inputs_of_every_form(engine, shop):
    customers = sa.Table("customers", sa.MetaData(), autoload_with=engine)
    chosen = customers.select().where(
        customers.c.region.in_(["west", "it's 100%"]), customers.c.signed_up > dt.date(2023, 1, 1)
    )
    options = {"architecture": {"hidden": [4]}, "epochs": 2, "learning_rate": 0.01}
    options |= {"features": ["age", "complaints"], "early_stopping": False, "progress": False}
    trained = Client(engine).tune("m", chosen, "churned", trials=2, **options)
    rows = shop.value(
        "SELECT count(*) FROM customers WHERE region = 'west' AND signed_up > '2023-01-01'"
    )
    assert trained.training_rows == pytest.approx(0.8 * rows, 0.15)
    first = customers.select().where(customers.c.id == 2).subquery()
    age, complaints = shop.rows("SELECT age, complaints FROM customers WHERE id = 2")[0]
    forms = (first, {"age": age, "complaints": complaints}, np.array([age, complaints]))
    with engine.connect() as connection:
        found = connection.execute(sa.select(*(predict_proba("m", x, False) for x in forms))).one()
        label = connection.scalar(sa.select(predict_class("m", first)))
    assert found == pytest.approx([found[0]] * 3)
    assert label == ("false" if found[0] > 0.5 else "true")


def test_a_model_goes_there_and_back(engine):
    network = keras.Sequential([keras.Input([2]), keras.layers.Dense(3, "softmax")])
    assert Client(engine).send("m", network, classes=["a", "b", "c"]).version == 1
    x = np.array([[1.0, 2.0]])
    np.testing.assert_array_equal(Client(engine).fetch("m")(x), network(x))
    with engine.connect() as connection:
        found = connection.scalar(sa.select(predict_array("m", x[0])))
    np.testing.assert_allclose(found, network(x)[0], atol=1e-6)
