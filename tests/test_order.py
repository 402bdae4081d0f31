"""Seeded properties of stores, shuffles and the order of an epoch, which need no server."""

from collections import Counter
from contextlib import ExitStack

import numpy as np
import pytest
from scipy.stats import chisquare

from pgkeras.engine.linux import memory_file
from pgkeras.model import shuffle
from pgkeras.model.specs import Batching
from pgkeras.model.store import Part, RowWriter, Runs, Tier
from pgkeras.model.windows import epoch_windows, window_span


def new_store(stack, row_bytes, part_bytes=1 << 30):
    def room(part, size, columns):
        if part and part.size + size <= part_bytes:
            return part
        return Part(Tier.JOB, [stack.enter_context(memory_file()) for _ in range(columns)])

    return RowWriter(row_bytes, room)


def epoch(rows, most, batching, seed=0, first_step=0):
    span, random = window_span(rows, most, batching.batch_size), np.random.default_rng(seed)
    windows = epoch_windows(rows, span, batching, first_step, random)
    return [window.runs.row_numbers()[window.order] for window in windows]


@pytest.mark.parametrize("seed", range(10))
def test_any_runs_read_back_across_parts(seed):
    random = np.random.default_rng(seed)
    values = random.random((300, 3))
    starts = random.integers(300, size=20)
    runs = Runs(starts, random.integers(301 - starts))
    with ExitStack() as stack:
        store = new_store(stack, [8, 16], part_bytes=1500)
        for block in np.split(values, np.sort(random.integers(300, size=12))):
            store.append(block[:, :1], block[:, 1:])
        store.read_into(found := np.empty((runs.rows, 2)), 1, runs)
    assert len(store.parts) > 2
    np.testing.assert_array_equal(found, values[runs.row_numbers(), 1:])


@pytest.mark.parametrize("most_merged", [512, 2])
def test_every_order_of_a_shuffle_is_equally_likely(monkeypatch, most_merged):
    monkeypatch.setattr(shuffle, "BLOCK_BYTES", 8 if most_merged > 2 else 4)
    monkeypatch.setattr(shuffle, "MOST_MERGED", most_merged)
    generator, orders = np.random.default_rng(0), Counter()
    for _ in range(1200):
        with ExitStack() as stack:
            spool = shuffle.RowSpool(lambda sizes: new_store(stack, sizes), generator, lambda: None)
            for value in range(4):
                spool.append([np.float32([[value]])])
            orders[np.concatenate(list(spool.windows(1))).tobytes()] += 1
    assert len(orders) == 24
    assert chisquare(list(orders.values())).pvalue > 0.01


@pytest.mark.parametrize("mode", [True, False, "batch"])
@pytest.mark.parametrize("seed", range(15))
def test_an_epoch_has_each_row_once_and_whole_batches_in_a_window(mode, seed):
    random = np.random.default_rng(seed)
    rows, most, size = (int(10 ** random.uniform(0, top)) for top in (4.7, 4, 2.5))
    windows = epoch(rows, most, Batching(size, mode), seed)
    assert np.sort(np.concatenate(windows)).tolist() == list(range(rows))
    assert all(len(window) % size == 0 for window in windows[:-1])
    assert max(map(len, windows)) < most + size


def test_steps_per_epoch_go_on_across_windows():
    windows = epoch(1000, 100, Batching(10, False, steps_per_epoch=25), first_step=8)
    assert np.concatenate(windows).tolist() == list(range(80, 330))


def test_every_window_of_sorted_rows_has_its_share_of_each_class():
    first, second = (epoch(1_000_000, 50_000, Batching(32), seed) for seed in range(2))
    for window in first[:-1]:
        assert np.bincount(window // 10_000) == pytest.approx([len(window) / 100] * 100, rel=0.1)
    assert len(np.intersect1d(first[0], second[0])) < 0.1 * len(first[0])
