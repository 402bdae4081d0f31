"""The examples as a worker takes them."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np

from pgkeras.api.training.examples import Examples
from pgkeras.db.job_files import FOLDER
from pgkeras.engine.dataset import DatasetFiles
from pgkeras.model.shapes import Floats, rows_per_pass
from pgkeras.model.specs import Layout
from pgkeras.tabular.columns import Doubles
from pgkeras.tabular.recipe import split_inputs
from pgkeras.tabular.targets import Target


@dataclass(frozen=True)
class Labelling:
    layout: Layout
    groups: tuple[tuple[Target, ...], ...]  # the targets of each output
    takes_class_numbers: tuple[bool, ...]


class EncodedRows(ExitStack):
    def __init__(self, examples: Examples) -> None:
        super().__init__()
        self._examples = examples
        self._written: dict[Labelling, Sequence[DatasetFiles]] = {}

    def datasets(self, labelling: Labelling) -> Sequence[DatasetFiles]:
        """The training rows, and the held-out ones if there are any."""
        if labelling not in self._written:
            self._written[labelling] = self._write(labelling)
        return self._written[labelling]

    def _write(self, labelling: Labelling) -> Sequence[DatasetFiles]:
        examples, layout = self._examples, labelling.layout
        masks = [mask for mask in (examples.trained, examples.held) if mask.any()]
        datasets = [self.enter_context(DatasetFiles(FOLDER, layout)) for _ in masks]
        size = rows_per_pass(
            sum(np.prod(shape, dtype=int) for shape in layout.inputs + layout.targets)
        )
        for rows, raw in examples.blocks():
            for start in range(0, len(raw), size):
                part = slice(rows.start + start, min(rows.start + start + size, rows.stop))
                columns = split_inputs(examples.encoder(raw[start : start + size]), layout.inputs)
                columns += self._answers(labelling, part)
                for dataset, mask in zip(datasets, masks, strict=True):
                    for file, column in zip(dataset.files, columns, strict=True):
                        file.write(column.compress(mask[part], axis=0).data)
        return datasets

    def _answers(self, labelling: Labelling, rows: slice) -> list[Floats]:
        truths, columns = iter(self._examples.truths), []
        for group, by_number in zip(labelling.groups, labelling.takes_class_numbers, strict=True):
            columns.append(np.hstack([_labels(t, next(truths)[rows], by_number) for t in group]))
        if self._examples.weights is not None:
            columns.append(self._examples.weights[rows])
        return [column.astype(np.float32) for column in columns]


def _labels(target: Target, truth: Doubles, by_number: bool) -> Doubles:
    if target.scale:
        return (truth - target.centre) / target.scale
    if target.is_softmax and not by_number:
        return np.where(truth == np.arange(target.units), 1.0, 0.0)
    return truth
