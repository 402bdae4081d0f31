"""What a model predicts, and how its labels and outputs are laid out."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from itertools import compress

import numpy as np

from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.model.pg_array import array_text
from pgkeras.tabular.columns import (
    NUMBER_TYPES,
    OTHER,
    Column,
    Doubles,
    Form,
    Mask,
    Raw,
)
from pgkeras.tabular.moments import Moments

MAX_CLASSES = 100_000
_FEW_ROWS = 20
_NAMES_A_CLASS = re.compile(r"(?i)(^|[_ ])(class|label|category|kind|type|code|digit|species|id)$")


class Task(StrEnum):
    BINARY = "binary"
    MULTICLASS = "multiclass"
    MULTILABEL = "multilabel"
    REGRESSION = "regression"


@dataclass(frozen=True)
class Target:
    column: Column
    task: Task
    units: int  # of the network's output; a binary target has one or two
    classes: tuple[str, ...] = ()  # a binary target's second is the positive one
    # A number is the output * scale + centre.
    centre: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    gives_logits: bool = False  # only an imported model does

    @property
    def name(self) -> str:
        return self.column.name

    @cached_property
    def places(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.classes)}

    @property
    def has_one_class(self) -> bool:
        return self.task in (Task.BINARY, Task.MULTICLASS)

    @property
    def is_softmax(self) -> bool:
        return self.has_one_class and self.units > 1

    def probabilities(self, outputs: Doubles) -> Doubles:
        """A column for each class."""
        if self.task is Task.BINARY and self.units == 1:
            return np.hstack([1 - outputs, outputs])
        return outputs[:, : len(self.classes)]  # further units are padding

    def label_arrays(self, probabilities: Doubles) -> list[str]:
        """For each row, the labels that apply."""
        return [array_text(compress(self.classes, row)) for row in (probabilities > 0.5).tolist()]

    @property
    def truth_width(self) -> int:
        if self.has_one_class:
            return 1
        return len(self.classes) if self.column.form is Form.TEXT else self.column.width

    def truth_reader(
        self, texts: Sequence[str | None]
    ) -> tuple[Callable[[Raw], Doubles], list[str]]:
        """It gives numbers, 0 or 1 for each label, or the class's place among the returned names.

        Those start with the known classes. A row without a target holds NaN.
        """
        names = self.places.copy()
        if self.column.form is not Form.TEXT:
            return self._numeric_truth, list(names)
        table = np.full((len(texts) + 1, self.truth_width), np.nan)
        for code, text in enumerate(texts, 1):
            if text is not None and self.has_one_class:
                table[code] = names.setdefault(text, len(names))
            elif text is not None:
                table[code] = 0
                table[code, [names[label] for label in _labels(text) if label in names]] = 1
        return lambda raw: table.take(_codes(self.column, raw), axis=0), list(names)

    def _numeric_truth(self, raw: Raw) -> Doubles:
        values = np.where(np.isfinite(raw), raw, np.nan).astype(np.float64)
        if self.has_one_class:  # one-hot arrays
            values = values.argmax(axis=1)[:, None] + 0 * values.sum(axis=1, keepdims=True)
        return values


def names_a_class(name: str) -> bool:
    return bool(_NAMES_A_CLASS.search(name))


def presence(column: Column, texts: Sequence[str | None]) -> Callable[[Raw], Mask]:
    """Tells which rows have a target."""
    if column.form is Form.TEXT:
        table = np.array([False, *(text is not None for text in texts)])
        return lambda raw: table.take(_codes(column, raw))
    return lambda raw: np.isfinite(raw).all(axis=1, keepdims=True)[:, 0]


def telling_rows(column: Column, raw: Raw) -> Raw:
    """A few, from which `learn_target` and `two_values` learn all that they would from `raw`."""
    if column.form is Form.ARRAY:
        kinds = 2 * ((raw == 0) | (raw == 1)).all(axis=1) + (raw.sum(axis=1) == 1)
        return raw[np.unique(kinds, return_index=True)[1]]
    return np.unique(raw)[: None if column.form is Form.TEXT else 3, None]


def learn_target(
    column: Column,
    raw: Raw,
    rows: int,
    texts: Sequence[str | None],
    wanted: str | None,
    order: Sequence[str] = (),
) -> Target:
    """`raw` stands for so many rows, none missing. `order` is that of an enum's values."""
    if column.form is Form.TEXT:
        seen = np.flatnonzero(np.bincount(_codes(column, raw))).tolist()
        values = [str(texts[code - 1]) for code in seen]
        if column.type.endswith("[]"):
            labels = tuple(sorted({label for text in values for label in _labels(text)}))
            target = Target(column, Task.MULTILABEL, len(labels), labels)
        else:
            target = _one_of(column, _ordered(column, values, order))
    elif column.form is Form.ARRAY:
        target = _from_arrays(column, raw, wanted)
    else:
        target = Target(column, Task.REGRESSION, 1)
    check_target(target, wanted, rows)
    return target


def two_values(raw: Raw) -> list[float] | None:
    """The values of a numeric target that takes exactly two, and so is a yes or a no."""
    finite = raw[np.isfinite(raw)]
    ends = [float(finite.min()), float(finite.max())] if len(finite) else [0.0, 0.0]
    return ends if ends[0] < ends[1] and ((finite == ends[0]) | (finite == ends[1])).all() else None


def standardised(target: Target, moments: Moments) -> Target:
    scale = np.sqrt(np.where(moments.variance > 0, moments.variance, 1))
    return replace(target, centre=tuple(moments.mean.tolist()), scale=tuple(scale.tolist()))


def task_name(targets: Sequence[Target]) -> str:
    tasks = {target.task for target in targets}
    if len(targets) > 1 and tasks <= {Task.BINARY, Task.MULTILABEL}:
        return Task.MULTILABEL.value
    return tasks.pop().value if len(tasks) == 1 else "mixed"


def _codes(column: Column, raw: Raw) -> np.ndarray:
    codes = raw[:, 0].astype(np.intp)
    if (codes == OTHER).any():
        raise _too_many(column)
    return codes


def _labels(text: str) -> list[str]:
    return [
        item if isinstance(item, str) else json.dumps(item)
        for item in json.loads(text)
        if item is not None
    ]


def _ordered(column: Column, values: list[str], order: Sequence[str]) -> tuple[str, ...]:
    if column.type in NUMBER_TYPES:
        return tuple(sorted(values, key=lambda text: Decimal(text.replace("NaN", "Infinity"))))
    places = {value: at for at, value in enumerate(order)}
    return tuple(sorted(values, key=lambda text: (places.get(text, 0), text)))


def _one_of(column: Column, classes: tuple[str, ...]) -> Target:
    if len(classes) == 2:
        return Target(column, Task.BINARY, 1, classes)
    return Target(column, Task.MULTICLASS, len(classes), classes)


def _from_arrays(column: Column, raw: Raw, wanted: str | None) -> Target:
    if wanted == Task.REGRESSION or not ((raw == 0) | (raw == 1)).all():
        return Target(column, Task.REGRESSION, column.width)
    places = tuple(map(str, range(column.width)))
    if wanted != Task.MULTILABEL and column.width > 1 and (raw.sum(axis=1) == 1).all():
        return _one_of(column, places)
    return Target(column, Task.MULTILABEL, column.width, places)


def check_target(target: Target, wanted: str | None, rows: int) -> None:
    name, count = target.name, len(target.classes)
    suits = {
        None: list(Task),
        "classification": [Task.BINARY, Task.MULTICLASS, Task.MULTILABEL],
        Task.MULTICLASS: [Task.BINARY, Task.MULTICLASS],
        Task.MULTILABEL: [Task.BINARY, Task.MULTILABEL],
    }
    if count > MAX_CLASSES:
        raise _too_many(target.column)
    if target.task is not Task.REGRESSION and count < (2 if target.has_one_class else 1):
        raise PgKerasError(
            f'target "{name}" has only the value "{excerpt(", ".join(target.classes))}"',
            "Give rows of at least two classes.",
            SqlState.BAD_DATA,
        )
    if target.task not in suits.get(wanted, [wanted]):
        raise PgKerasError(
            f'task "{wanted}" does not suit target "{name}", which is {target.task}'
            + (f" with {count} classes" if count else ""),
            "Leave task out, or choose another target.",
        )
    if wanted is None and target.has_one_class and rows >= _FEW_ROWS and count > 0.9 * rows:
        raise PgKerasError(
            f'target "{name}" has {count} different values in {rows} rows',
            "Cast it to a number in the source, or give task => 'classification'.",
            SqlState.BAD_DATA,
        )


def _too_many(column: Column) -> PgKerasError:
    return PgKerasError(
        f'target "{column.name}" has more than {MAX_CLASSES} different values',
        "Group the rare ones, or predict a number with task => 'regression'.",
        SqlState.OVER_LIMIT,
    )
