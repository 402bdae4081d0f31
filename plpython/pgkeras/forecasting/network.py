"""A linear autoregression, which is solved exactly, and a small network for what that misses."""

from collections.abc import Iterable, Iterator

import numpy as np

from pgkeras.forecasting.windows import Plan, Windows
from pgkeras.model.architecture import parse_architecture
from pgkeras.model.shapes import Floats, Shape
from pgkeras.model.specs import Architecture
from pgkeras.tabular.columns import Doubles
from pgkeras.tabular.graph import Graph

_PENALTIES = 10.0 ** np.arange(-4, 1.1, 0.5)  # for each row


def design_forecaster(width: int, horizon: int) -> Architecture:
    graph = Graph()
    x = inputs = graph.input("input", (width,))
    for number in (1, 2):
        x = graph.add("Dense", f"hidden_{number}", x, units=128, activation="relu")
        x = graph.add("Dropout", f"dropout_{number}", x, rate=0.1)
    parts = [
        graph.add("Dense", "linear", inputs, units=horizon, use_bias=False, trainable=False),
        graph.add("Dense", "rest", x, units=horizon, kernel_initializer="zeros"),
    ]
    return parse_architecture(graph.json([graph.add("Add", "output", parts)]))


class Products:
    """All that least squares needs to know of some windows."""

    def __init__(self, blocks: Iterable[Windows]) -> None:
        self.rows, self.inputs, self.mixed = 0, np.zeros(()), np.zeros(())
        for block in blocks:
            x = block.inputs.astype(np.float64)
            self.rows += len(x)
            self.inputs, self.mixed = self.inputs + x.T @ x, self.mixed + x.T @ block.targets


def ridge_weights(trained: Products, held: Products, plan: Plan) -> Floats:
    """Drawn towards a naive forecast: the one, and as strongly, as suits the held-out windows."""
    values, vectors = np.linalg.eigh(trained.inputs)

    def tried() -> Iterator[Doubles]:
        for naive in _naive_weights(trained.mixed.shape, plan):
            turned = vectors.T @ (trained.mixed - trained.inputs @ naive)
            for penalty in _PENALTIES:
                yield naive + vectors @ (turned / (values[:, None] + trained.rows * penalty))

    best = min(tried(), key=lambda w: np.vdot(w, held.inputs @ w - 2 * held.mixed))
    return best.astype(np.float32)


def _naive_weights(shape: Shape, plan: Plan) -> Iterator[Doubles]:
    """The last value; that of a season ago; and the same with the change since then."""
    yield np.zeros(shape)
    ahead, season_ago = np.arange(plan.horizon), plan.lookback - plan.season
    if plan.season > 1:
        seasonal = np.zeros(shape)
        seasonal[season_ago + ahead % plan.season, ahead] = 1
        seasonal[plan.lookback - 1] = 0  # the last value is the level, and no input
        yield seasonal.copy()
        if season_ago:
            seasonal[season_ago - 1] -= 1 + ahead // plan.season
            yield seasonal
