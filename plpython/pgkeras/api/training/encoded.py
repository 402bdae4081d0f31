"""The examples as a worker takes them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pgkeras.api.training.examples import Block, Examples
from pgkeras.engine.lease import Lease
from pgkeras.model.shapes import Floats, rows_per_pass
from pgkeras.model.specs import Layout
from pgkeras.model.store import Dataset
from pgkeras.tabular.columns import Doubles
from pgkeras.tabular.recipe import split_inputs
from pgkeras.tabular.targets import Target


@dataclass(frozen=True)
class Labelling:
    layout: Layout
    groups: tuple[tuple[Target, ...], ...]  # the targets of each output
    takes_class_numbers: tuple[bool, ...]


class EncodedRows:
    def __init__(self, lease: Lease, examples: Examples) -> None:
        self._lease, self._examples = lease, examples
        self._written: dict[Labelling, Sequence[Dataset]] = {}

    def datasets(self, labelling: Labelling) -> Sequence[Dataset]:
        """The training rows, and the held-out ones if there are any."""
        if labelling not in self._written:
            self._written[labelling] = self._write(labelling)
        return self._written[labelling]

    def _write(self, labelling: Labelling) -> Sequence[Dataset]:
        layout, row_bytes = labelling.layout, Dataset(labelling.layout).row_bytes
        trained, held = (self._lease.new_store(row_bytes) for _ in range(2))
        size = rows_per_pass(sum(row_bytes) // 4)
        for whole in self._examples.blocks():
            for block in whole.parts(size):
                answers = self._answers(labelling, block)
                columns = split_inputs(self._examples.encoded(block.raw), layout.inputs) + answers
                for store, mask in ((trained, ~block.held), (held, block.held)):
                    store.append(*(column.compress(mask, axis=0) for column in columns))
        return [Dataset(layout, store.parts) for store in (trained, held) if store.parts]

    def _answers(self, labelling: Labelling, block: Block) -> list[Floats]:
        truths, columns = iter(block.truths), []
        for group, by_number in zip(labelling.groups, labelling.takes_class_numbers, strict=True):
            columns.append(np.hstack([_labels(t, next(truths), by_number) for t in group]))
        if self._examples.is_weighted:
            columns.append(self._examples.weights(block))
        return [column.astype(np.float32) for column in columns]


def _labels(target: Target, truth: Doubles, by_number: bool) -> Doubles:
    if target.scale:
        return (truth - target.centre) / target.scale
    if target.is_softmax and not by_number:
        return np.where(truth == np.arange(target.units), 1.0, 0.0)
    return truth
