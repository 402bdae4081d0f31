"""Tables that Apache MADlib 2.1.0 wrote give MADlib's numbers."""

import gzip
import subprocess

import numpy as np
import pytest

from support import ROOT, Session

SAMPLES = ROOT.parent / "shared" / "samples" / "madlib"
pytestmark = pytest.mark.skipif(not SAMPLES.is_dir(), reason="the sample dumps are absent")


@pytest.fixture(scope="module", params=["iris_sgd", "iris_adam", "fashion_cnn"])
def dump(request, server):
    name = request.param
    script = gzip.decompress((SAMPLES / f"{name}.sql.gz").read_bytes())
    script += f"""
        GRANT ALL ON SCHEMA {name} TO analyst;
        GRANT SELECT ON ALL TABLES IN SCHEMA {name} TO analyst;
    """.encode()
    psql = [server.program("psql"), "-Xq", "-vON_ERROR_STOP=1", server.dsn()]
    subprocess.run(psql, input=script, env=server.postgres.environment, check=True)
    session = Session(server.dsn(user="analyst"), f"{name}, madlib")
    yield session
    session.connection.close()


def test_evaluation(dump):
    dump.run("SELECT madlib_keras_evaluate('model', 'packed', 'our_evaluation')")
    assert dump.columns("our_evaluation") == dump.columns("evaluation")
    ours, theirs = dump.record("our_evaluation"), dump.record("evaluation")
    assert ours == theirs | {
        key: pytest.approx(theirs[key], abs=1e-5) for key in ("loss", "metric")
    }


def test_prediction(dump):
    dump.run("SELECT madlib_keras_predict('model', 'source', 'id', 'x', 'our_prediction')")
    assert dump.columns("our_prediction") == dump.columns("prediction")
    ours, theirs = (
        dump.rows(f"SELECT id, class_name, class_value, rank, prob FROM {table} ORDER BY 1, 3")
        for table in ("our_prediction", "prediction")
    )
    assert [row[:4] for row in ours] == [row[:4] for row in theirs]
    np.testing.assert_allclose([row[4] for row in ours], [row[4] for row in theirs], atol=1e-5)


def test_packing(dump):
    theirs = dump.record("packed_summary")
    size, constant = theirs["buffer_size"], theirs["normalizing_const"]
    dump.run(f"SELECT training_preprocessor_dl('source', 'ours', 'y', 'x', {size}, {constant})")
    assert dump.record("ours_summary") == theirs | {"output_table": "ours"}
    assert dump.columns("ours_summary") == dump.columns("packed_summary")

    def examples(table):
        pairs = zip(dump.unpacked("x", table), dump.unpacked("y", table, "<i2"), strict=True)
        return sorted(x.tobytes() + y.tobytes() for x, y in pairs)

    assert examples("ours") == examples("packed")


def test_fitting_again(dump):
    theirs = dump.record("model_summary")
    params = theirs["compile_params"], theirs["fit_params"], theirs["num_iterations"]
    ours = dump.fit("our_model", *params, metrics_compute_frequency=1)
    assert dump.columns("our_model_summary") == dump.columns("model_summary")
    if "shuffle=False" in theirs["fit_params"]:
        np.testing.assert_allclose(dump.weights("our_model"), dump.weights("model"), atol=1e-4)
        assert ours["training_loss"] == pytest.approx(theirs["training_loss"], abs=1e-4)


def test_a_warm_start_goes_on_from_madlibs_model(dump):
    dump.run("CREATE TABLE copy AS TABLE model; CREATE TABLE copy_summary AS TABLE model_summary")
    summary = dump.fit(
        "copy", "optimizer=SGD(lr=0.001), loss=categorical_crossentropy", warm_start=True
    )
    assert summary["training_loss_final"] == pytest.approx(
        dump.record("evaluation")["loss"], rel=0.3
    )
