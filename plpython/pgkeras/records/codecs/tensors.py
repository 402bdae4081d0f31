"""Rows that come one at a time, each a dense or a sparse tensor, as in protobuf and JSON."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgkeras.records.batch import Ragged, Records
from pgkeras.records.formats import MAX_WIDTH, Format

_MAX_RANK = 32


class Fault(Exception):
    """Of one record, whose place its reader adds."""


class Gatherer:
    """Holds the rows of one file to one width and one kind of label."""

    def __init__(self, chosen: Format) -> None:
        self._dtype = np.float64 if chosen.is_request else np.float32
        self._width = chosen.width
        self._label_kind: str | None = None
        self._rows: list[tuple[np.ndarray, np.ndarray | None]] = []
        self._labels: list[Any] = []

    def __len__(self) -> int:
        return len(self._rows)

    def add(
        self, values: np.ndarray, keys: Any, shape: Sequence[int], label: np.ndarray | str | None
    ) -> None:
        if (
            len(shape) > _MAX_RANK
            or (width := math.prod(shape) if shape else len(values)) > MAX_WIDTH
        ):
            raise Fault(f"its shape has over {MAX_WIDTH} values")
        indices = None
        if len(keys) or (shape and not len(values)):
            if not shape:
                raise Fault("it has keys, but no shape")
            if len(keys) != len(values):
                raise Fault(f"it has {len(keys)} keys, but {len(values)} values")
            if len(keys) and not 0 <= min(keys) <= max(keys) < width:
                raise Fault(f"it has a key outside its shape of {width} values")
            indices = np.array(keys, np.int64)
        elif len(values) != width:
            raise Fault(f"it has {len(values)} values, but a shape of {width}")
        self.require_alike(width, label)
        self._rows.append((self.narrowed(values), indices))
        self._labels.append(label)

    def require_alike(self, width: int, label: np.ndarray | str | None) -> None:
        self._width = self._width or width
        if width != self._width or not width:
            raise Fault(f"it has {width} features" + f", not {self._width}" * bool(self._width))
        kind = "no label" if label is None else "a text label"
        kind = f"a label of size {len(label)}" if isinstance(label, np.ndarray) else kind
        self._label_kind = self._label_kind or kind
        if kind != self._label_kind:
            raise Fault(f"it has {kind}, but earlier records have {self._label_kind}")

    def narrowed(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == self._dtype:
            return values
        try:
            with np.errstate(over="raise", invalid="ignore"):
                return values.astype(self._dtype)
        except FloatingPointError:
            raise Fault("it has a value that is too large for type real") from None

    def take(self) -> Records:
        rows, labels, self._rows, self._labels = self._rows, self._labels, [], []
        values = np.concatenate([values for values, _ in rows])
        features: np.ndarray | Ragged
        if all(indices is None for _, indices in rows):
            features = values.reshape(len(rows), -1)
        else:
            indices = np.concatenate([np.arange(len(v)) if at is None else at for v, at in rows])
            features = Ragged.of_lengths([len(v) for v, _ in rows], values, indices).ordered()
        records = Records(len(rows), self._width, features)
        if isinstance(labels[0], str):
            records.label_texts = labels
        elif labels[0] is not None:
            records.labels = np.array(labels, np.float64)
        return records
