"""Names the metrics of an evaluation, for messages and for the output tables."""

import json
import math
from collections.abc import Sequence

from pgkeras.madlib.encoding import Encoding
from pgkeras.madlib.params import CompileParams
from pgkeras.model.specs import Scores


class Figures:
    def __init__(self, params: CompileParams, encoding: Encoding) -> None:
        self.metrics_type = list(params.metrics) or None
        metrics = [*params.metrics, *(f"weighted_{name}" for name in params.weighted_metrics)]
        several = len(encoding.labels) > 1
        self.names = [
            f"{label.item}.{metric}" if several else metric
            for label in encoding.labels
            for metric in metrics
        ]
        # MADlib's columns hold one metric of one output. Any others get a further column.
        self.needs_column = len(self.names) > bool(params.metrics)

    def first(self, scores: Scores) -> float | None:
        return scores.metrics[0] if self.metrics_type else None

    def text(self, scores: Scores) -> str:
        pairs = zip(["loss", *self.names], [scores.loss, *scores.metrics], strict=True)
        return ", ".join(f"{name} {value:.6g}" for name, value in pairs)

    def as_json(self, scores: Scores) -> str:
        return json.dumps(dict(zip(self.names, _finite(scores.metrics), strict=True)))

    def history_as_json(self, history: Sequence[Scores]) -> str | None:
        series = zip(*(_finite(scores.metrics) for scores in history), strict=True)
        return json.dumps(dict(zip(self.names, series, strict=True))) if history else None


def _finite(values: Sequence[float]) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values]  # JSON has no NaN
