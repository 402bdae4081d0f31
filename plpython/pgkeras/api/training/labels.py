"""Learns the targets from raw rows, and then reads each row's truth."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from pgkeras.api.training.selection import Selection
from pgkeras.db import spi
from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.tabular.autoencoder import ERROR
from pgkeras.tabular.columns import CORRUPT, Column, Doubles, Form, Mask, Raw, Reading
from pgkeras.tabular.targets import Target, learn_target, presence, telling_rows, two_values


class Labels:
    def __init__(self, selection: Selection, reading: Reading) -> None:
        """The reading's vocabularies are complete."""
        self._selection = selection
        places = range(
            len(selection.candidates), len(selection.candidates) + len(selection.targets)
        )
        self._columns = [reading.columns[at] for at in places]
        self._spans = [reading.spans[at] for at in places]
        self._texts = [reading.texts(at) for at in places]
        self._presence = list(map(presence, self._columns, self._texts))
        self._telling: list[Raw] = [np.empty((0, column.width)) for column in self._columns]
        self._readers: list[Callable[[Raw], Doubles]] = []
        self.targets: list[Target] = []
        self.names: list[list[str]] = []  # of each one's classes, and then of others that were read
        self.rows = self.corrupt_rows = 0
        self._lenient = [
            s.start for c, s in zip(reading.columns, reading.spans, strict=True) if c.may_be_corrupt
        ]

    def labelled(self, raw: Raw) -> Mask:
        """Which rows have all their targets, and no corrupt image."""
        mask = self._is_intact(raw)
        for present, span in zip(self._presence, self._spans, strict=True):
            mask &= present(raw[:, span])
        return mask

    def survey(self, raw: Raw) -> None:
        mask = self.labelled(raw)
        self.rows += int(mask.sum())
        self.corrupt_rows += int((~self._is_intact(raw)).sum())
        for at, (column, span) in enumerate(zip(self._columns, self._spans, strict=True)):
            self._telling[at] = telling_rows(column, np.r_[self._telling[at], raw[:, span][mask]])

    def learn(self, task: str | None, earlier: Sequence[Target] | None) -> None:
        if task == "autoencoder":
            self.targets, self.names, self._spans = [ERROR], [[]], [slice(0)]
            self._presence, self._readers = (
                [lambda raw: np.ones(len(raw), bool)],
                [lambda raw: np.zeros((len(raw), 1))],
            )
        for at, (column, raw) in enumerate(zip(self._columns, self._telling, strict=True)):
            texts = self._texts[at]
            coded: Callable[[Raw], Raw] = _unchanged
            guesses = not earlier and task is None and column.form is Form.NUMBER
            if guesses and (values := two_values(raw)):
                texts, column = [_shown(column, v) for v in values], replace(column, form=Form.TEXT)
                coded = _two_codes(values[1])
            if earlier:
                target = earlier[at]
            else:
                oid = self._selection.target_columns[at].type_oid
                order = spi.scalar("SELECT keras._enum_values($1)", (oid, "oid"))
                target = learn_target(column, coded(raw), self.rows, texts, task, order)
            truth, names = target.truth_reader(texts)
            if target.has_one_class and (last := int(truth(coded(raw)).max())) >= len(
                target.classes
            ):
                raise PgKerasError(
                    f'target "{column.name}" has a class that the model lacks: '
                    f'"{excerpt(names[last])}"',
                    "Leave warm_start out, to train a model with other classes.",
                    SqlState.BAD_DATA,
                )
            self.targets.append(target)
            self.names.append(names)
            self._readers.append(_after(coded, truth))

    def truths(self, raw: Raw) -> list[Doubles]:
        return [read(raw[:, span]) for read, span in zip(self._readers, self._spans, strict=True)]

    def _is_intact(self, raw: Raw) -> Mask:
        intact: Mask = (raw[:, self._lenient] != CORRUPT).all(axis=1, keepdims=True)[:, 0]
        return intact


def _shown(column: Column, value: float) -> str | None:
    number = np.float32(value) if column.type == "real" else value
    return column.canonical(np.format_float_positional(number))


def _unchanged(raw: Raw) -> Raw:
    return raw


def _two_codes(second: float) -> Callable[[Raw], Raw]:
    return lambda raw: 1.0 + (raw == second)


def _after(
    first: Callable[[Raw], Raw], second: Callable[[Raw], Doubles]
) -> Callable[[Raw], Doubles]:
    return lambda raw: second(first(raw))
