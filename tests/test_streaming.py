"""Tables larger than the memory that they are given."""

import pytest

from pgkeras.model.windows import WINDOW_BYTES
from support import net, peak_private_bytes

WIDTH, ROWS = 256, 200_000


@pytest.fixture
def sorted_rows(db):
    """Ten classes that overlap, in tables sorted (by label), mixed and test."""
    assert 4 * WIDTH * ROWS > 3 * WINDOW_BYTES
    noisy = ", ".join(f"(y = {at})::int + 1.5 * random() - 0.75" for at in range(10))
    db.run(f"""SELECT setseed(0);
        CREATE TABLE sorted AS
        SELECT ARRAY[{noisy}]::real[] || array_fill(0::real, '{{{WIDTH - 10}}}') x, y
        FROM generate_series(0, 9) y, generate_series(1, {ROWS // 10}) ORDER BY y;
        CREATE VIEW mixed AS SELECT * FROM sorted ORDER BY random();
        CREATE TABLE test AS SELECT * FROM sorted WHERE random() < 0.1""")
    return db


def test_sorted_rows_train_from_disk_as_well_as_shuffled_ones(sorted_rows, configure):
    def accuracy(source):
        options = {"task": "classification", "validation_source": "test", "learning_rate": 0.003}
        options |= {"encoders": {"x": "raw"}, "architecture": {"hidden": [32]}}
        return sorted_rows.train("m", source, "y", epochs=3, **options)["metrics"]["accuracy"]

    in_memory, shuffled = accuracy("sorted"), accuracy("mixed")
    configure(cache_memory="20 MB")
    assert accuracy("sorted") == in_memory == pytest.approx(shuffled, abs=0.01)
    assert in_memory > 0.6
    assert sorted_rows.cached("sorted")[0]["rows_on_disk"] > 0.8 * ROWS


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_a_streamed_fit_gives_the_weights_of_one_in_memory(db, configure, backend):
    db.run("""CREATE VIEW s AS SELECT array_fill(sin(g)::real, '{4000}') x, g % 3 y
        FROM generate_series(1, 5003) g""")
    db.run("SELECT training_preprocessor_dl('s', 'packed', 'y', 'x')")
    db.load(net([4000], 3))
    results = {}
    for memory in (None, "8 MB"):
        configure(backend=backend, cache_memory=memory)
        for at, fit in enumerate(["", "shuffle=False, steps_per_epoch=120", "shuffle='batch'"]):
            db.run("SELECT setseed(0); DROP TABLE IF EXISTS model, model_summary")
            found = db.fit(fit=fit, iterations=2)["training_loss"], db.weights().tobytes()
            assert results.setdefault(at, found) == found
    assert db.cached("packed")[0]["rows_on_disk"] > 4000


def test_a_backend_needs_no_more_memory_for_more_rows(db, connect):
    def peak(rows):
        db.run(f"""CREATE TABLE t{rows} AS SELECT sin(g)::real x, sin(g) > cos(7 * g) y
            FROM generate_series(1, {rows}) g""")
        session = connect()

        def work():
            session.train("m", f"t{rows}", "y", epochs=1, batch_size=4096, validation_fraction=0.4)
            session.run(f"SELECT keras.evaluate('m', 't{rows}')")

        return peak_private_bytes(session.pid, work)

    assert peak(3_000_000) < peak(750_000) + 8e6
