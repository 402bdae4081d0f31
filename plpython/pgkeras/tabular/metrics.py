"""How good predictions are. The definitions are scikit-learn's."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pgkeras.tabular.columns import Doubles
from pgkeras.tabular.targets import Target, Task

_EPSILON = float(np.finfo(np.float32).eps)
MOST_CLASSES_FOR_AUC = 100  # it needs every probability of every row at once


class Tally:
    """Gathers one target's predictions beside the truth, block by block."""

    def __init__(self, target: Target) -> None:
        self.target = target
        self.names = list(target.classes)  # then those that the model does not know
        self._blocks: defaultdict[str, list[np.ndarray]] = defaultdict(list)

    def add(self, truth: Doubles, outputs: Doubles) -> None:
        """Skips rows without a target."""
        known = ~np.isnan(truth).any(axis=1)
        truth, outputs = truth[known], outputs[known]
        columns: dict[str, np.ndarray] = {"truth": truth, "scores": outputs}
        if self.target.has_one_class:
            scores, actual = self.target.probabilities(outputs), truth[:, 0].astype(np.intp)
            is_class = actual < scores.shape[1]
            columns = {
                "truth": actual,
                "predicted": scores.argmax(axis=1),
                "likelihood": scores[np.arange(len(actual)), actual * is_class] * is_class,
                "scores": scores
                if scores.shape[1] <= MOST_CLASSES_FOR_AUC
                else scores[:, :0].copy(),
            }
        for name, column in columns.items():
            self._blocks[name].append(column)

    @property
    def rows(self) -> int:
        return sum(map(len, self._blocks["truth"]))

    def loss(self) -> float:
        """The figure by which models are compared: rmse, or log_loss."""
        if self.target.task is Task.REGRESSION:
            return float(np.sqrt(np.square(self._errors()).mean(axis=0)).mean())
        if self.target.has_one_class:
            likelihood = self._all("likelihood")
        else:
            likelihood = np.where(self._all("truth"), self._all("scores"), 1 - self._all("scores"))
        return float(-np.log(likelihood.clip(_EPSILON, 1 - _EPSILON)).mean())

    def metrics(self) -> dict[str, float | None]:
        if self.target.task is Task.REGRESSION:
            errors, truth = self._errors(), self._all("truth")
            unexplained, spread = np.square(errors).mean(axis=0), truth.var(axis=0)
            r2 = np.where(
                spread > 0, 1 - unexplained / np.where(spread > 0, spread, 1), unexplained == 0
            )
            return {"rmse": self.loss(), "mae": float(abs(errors).mean()), "r2": float(r2.mean())}
        if self.target.has_one_class:
            actual, predicted = self._all("truth"), self._all("predicted")
            size, right = len(self.names), actual == predicted
            counts = np.array(
                [np.bincount(x, minlength=size) for x in (actual[right], predicted, actual)]
            )
            counts = (
                counts[:, 1:2] if self.target.task is Task.BINARY else counts[:, counts.any(axis=0)]
            )
        else:
            actual, predicted = self._all("truth") == 1, self._all("scores") > 0.5
            right = actual == predicted
            counts = np.array([x.sum(axis=0) for x in (actual & predicted, predicted, actual)])
        hits, claimed, real = counts
        areas = [np.trapezoid(tpr, fpr) for _, _, fpr, tpr in self.roc_curves()]
        return {
            "accuracy": float(right.mean()),
            "roc_auc": float(np.mean(areas)) if areas else None,
            "log_loss": self.loss(),
            "precision": float(np.mean(hits / np.maximum(claimed, 1))),
            "recall": float(np.mean(hits / np.maximum(real, 1))),
            "f1": float(np.mean(2 * hits / np.maximum(claimed + real, 1))),
        }

    def confusion(self) -> list[tuple[str, str, int]]:
        """Actual, predicted and count. With many classes, empty cells are left out."""
        size = len(self.names)
        cells, counts = np.unique(
            self._all("truth") * size + self._all("predicted"), return_counts=True
        )
        found = dict(zip(cells.tolist(), counts.tolist(), strict=True))
        shown = range(size * size) if size <= MOST_CLASSES_FOR_AUC else found
        return [
            (self.names[cell // size], self.names[cell % size], found.get(cell, 0))
            for cell in shown
        ]

    def roc_curves(self) -> list[tuple[str, Doubles, Doubles, Doubles]]:
        """Each class against the rest, where both occur: thresholds, false and true rates."""
        truth, scores = self._all("truth"), self._all("scores")
        curves = []
        for at in [1] if self.target.task is Task.BINARY else range(scores.shape[1]):
            positive = truth == at if self.target.has_one_class else truth[:, at] == 1
            if positive.any() and not positive.all():
                curves.append((self.names[at], *_roc(positive, scores[:, at])))
        return curves

    def _errors(self) -> Doubles:
        errors: Doubles = self._all("scores") - self._all("truth")
        return errors

    def _all(self, name: str) -> np.ndarray:
        blocks = self._blocks[name]
        blocks[:] = [np.concatenate(blocks)] if len(blocks) > 1 else blocks
        return blocks[0]


def combined_metrics(tallies: Sequence[Tally]) -> dict[str, float | None]:
    """With several targets: each metric's mean, and then `target.metric` for each."""
    each = {tally.target.name: tally.metrics() for tally in tallies if tally.rows}
    values = defaultdict[str, list[float]](list)
    for metrics in each.values():
        for name, value in metrics.items():
            values[name] += [] if value is None else [value]
    means = {name: float(np.mean(found)) if found else None for name, found in values.items()}
    if len(tallies) == 1:
        return means
    return means | {
        f"{target}.{name}": value for target, found in each.items() for name, value in found.items()
    }


def _roc(positive: NDArray[np.bool_], scores: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.r_[np.diff(scores[order]) != 0, True])
    hits = np.cumsum(positive[order])[ends]
    misses = ends + 1 - hits
    return (
        np.r_[np.inf, scores[order][ends]],
        np.r_[0, misses / misses[-1]],
        np.r_[0, hits / hits[-1]],
    )
