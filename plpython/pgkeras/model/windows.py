"""The order of an epoch's rows, a window at a time. It never depends on where the rows lie."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgkeras.model.specs import Batching
from pgkeras.model.store import Runs

WINDOW_BYTES = 64 << 20
_MOST_ROWS = 1 << 20  # since their numbers take room too
_BLOCKS = 2048  # of a shuffled window


class Window(NamedTuple):
    runs: Runs
    order: np.ndarray  # of the rows of those runs, laid end to end


def rows_per_window(row_bytes: int) -> int:
    return min(_MOST_ROWS, WINDOW_BYTES // row_bytes + 1)


def window_span(rows: int, most: int, batch_size: int) -> int:
    """The rows of every window but the last, which are whole batches."""
    if rows <= most:
        return rows
    even = -(-rows // -(-rows // most))
    return min(rows, -(-even // batch_size) * batch_size)


def epoch_windows(
    rows: int, span: int, batching: Batching, first_step: int, random: np.random.Generator
) -> Iterator[Window]:
    """Only an epoch that is not shuffled can start after its first step."""
    size = batching.batch_size
    if batching.shuffle is True:
        chosen = _blocks(rows, span, random)
    elif batching.shuffle:
        chosen = _batches(rows, span, size, random)
    else:
        starts = range(first_step * size, rows, span)
        chosen = (Runs.between(start, min(start + span, rows)) for start in starts)
    wanted = batching.steps(rows) * size
    for runs in chosen:
        order = np.arange(runs.rows, dtype=np.int32)
        if batching.shuffle is True:
            random.shuffle(order)
        yield Window(runs, order[:wanted])
        if (wanted := wanted - len(order)) <= 0:
            return


def _blocks(rows: int, span: int, random: np.random.Generator) -> Iterator[Runs]:
    """Cuts the rows into equal stretches, and takes a random block of each for every window.

    So each window has its share of every class, even if the rows are sorted by class.
    """
    if span == rows:
        yield Runs.between(0, rows)
        return
    count = min(_BLOCKS, span)

    def dealt(total: int) -> np.ndarray:
        """What each stretch gets of so many, in turns."""
        return -((np.arange(count) - total) // count)

    sizes = dealt(rows)
    firsts, turns = np.cumsum(sizes) - sizes, random.integers(sizes)
    for window in [*random.permutation(rows // span), *[rows // span] * (rows % span > 0)]:
        before = dealt(window * span)
        lengths, starts = dealt(min(rows, (window + 1) * span)) - before, (before + turns) % sizes
        inside = np.minimum(lengths, sizes - starts)  # the rest wraps around
        yield Runs(np.r_[firsts + starts, firsts], np.r_[inside, lengths - inside])


def _batches(rows: int, span: int, size: int, random: np.random.Generator) -> Iterator[Runs]:
    starts, count = np.r_[random.permutation(rows // size), rows // size] * size, -(-span // size)
    for at in range(0, -(-rows // size), count):
        chosen = starts[at : at + count]
        yield Runs(chosen, np.minimum(size, rows - chosen))
