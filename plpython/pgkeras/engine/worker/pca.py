"""Principal components, from passes over rows of any number."""

from collections.abc import Iterator

import numpy as np

from pgkeras.engine.worker.rows import Rows
from pgkeras.model.specs import Components, Decomposition
from pgkeras.model.store import Runs

_BLOCK_VALUES = 1 << 21
_POWER_ITERATIONS = 7


def principal_components(rows: Rows, wanted: Decomposition) -> Components:
    ((width,),) = rows.layout.inputs

    def blocks(origin: np.ndarray) -> Iterator[np.ndarray]:
        size = _BLOCK_VALUES // width + 1
        for start in range(0, rows.count, size):
            yield rows.take(Runs.between(start, min(start + size, rows.count))).inputs[0] - origin

    origin = wanted.origin
    if origin is None:
        origin = np.sum([x.sum(axis=0) for x in blocks(np.zeros(width))], axis=0) / rows.count
    basis = None
    if wanted.extra is not None:  # subspace iteration, after Halko, Martinsson and Tropp
        shape = width, min(width, wanted.components + wanted.extra)
        basis = np.random.default_rng(wanted.seed).normal(size=shape)
        for _ in range(_POWER_ITERATIONS):
            basis = np.linalg.qr(sum(x.T @ (x @ basis) for x in blocks(origin)))[0]
    products, total = 0.0, 0.0
    for x in blocks(origin):
        y = x if basis is None else x @ basis
        products, total = products + y.T @ y, total + np.vdot(x, x)
    values, vectors = np.linalg.eigh(products)
    axes = (vectors if basis is None else basis @ vectors)[:, ::-1][:, : wanted.components]
    axes *= np.sign(axes[abs(axes).argmax(axis=0), range(wanted.components)])  # as scikit-learn's
    return Components(axes, origin, values[::-1][: wanted.components].clip(0) / (total or 1))
