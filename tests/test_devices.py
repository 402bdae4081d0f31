"""Devices, precision and shards, without a cluster."""

import keras
import numpy as np
import pytest

from pgkeras.model.segments import Shard
from pgkeras.model.specs import Layout
from pgkeras.model.store import Dataset, Part, Tier


def test_without_a_cluster_the_server_is_all_and_rules_are_ignored(shop, admin):
    assert shop.rows("SELECT dbid, hostname, device FROM keras.devices()") == [
        (None, "localhost", "cpu")
    ]
    plain = shop.train("m", "customers", "churned", epochs=2)
    ruled = shop.train("m", "customers", "churned", epochs=2, distribution_rules="nowhere")
    assert ruled["metrics"] == plain["metrics"]
    shop.run("SELECT keras.predict_table('m', 'customers', 'out', distribution_rules => 'nowhere')")
    admin.refuses("SELECT keras.configure('cluster', 'head:6379')", "58P01", "token")
    pca = "SELECT keras.train('p', 'customers', task => 'pca', components => 1, device => 'gpu')"
    shop.refuses(pca, "22023", "CPU")


@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
@pytest.mark.parametrize("architecture", [{"hidden": [16]}, None])
def test_mixed_precision_learns_as_much_and_stores_float32(
    shop, configure, backend, architecture, tmp_path
):
    configure(backend=backend)
    options = {"epochs": 5, "architecture": architecture}
    exact, mixed = (
        shop.train("m", "customers", "churned", mixed_precision=choice, **options)["metrics"]
        for choice in (False, True)
    )
    assert 0 < abs(mixed["log_loss"] - exact["log_loss"]) < 0.01
    assert "backend" in str(shop.summary("m"))
    (path := tmp_path / "m.keras").write_bytes(shop.value("SELECT keras.export_model('m')"))
    assert {layer.compute_dtype for layer in keras.saving.load_model(path).layers} == {"float32"}


def test_shards_hold_every_row_once_and_about_equally_many():
    random = np.random.default_rng(0)
    for _ in range(200):
        rows, width, count = (int(10 ** random.uniform(0, most)) for most in (5.5, 5, 1.5))
        dataset = Dataset(Layout(((width,),), ((1,),)), [Part(Tier.MEMORY, [], rows)])
        shards = Shard.split(dataset, count)
        held = [np.concatenate([runs.row_numbers() for runs in s.blocks()]) for s in shards]
        assert [len(numbers) for numbers in held] == [shard.rows for shard in shards]
        np.testing.assert_array_equal(np.sort(np.concatenate(held)), np.arange(rows))
        assert np.ptp([shard.rows for shard in shards]) <= max(1, rows / count / 64)
