"""A loaded version. A small graph runs here; all else runs in the engine."""

from collections import OrderedDict
from functools import cached_property, lru_cache, partial

import numpy as np

from pgkeras.db import spi, versions
from pgkeras.db.boundary import admit
from pgkeras.db.models import Version, model_name, open_version
from pgkeras.model.onnx_session import OnnxSession
from pgkeras.model.specs import Floats, Servable
from pgkeras.scoring.row_input import RowInput
from pgkeras.tabular.columns import Doubles, Raw
from pgkeras.tabular.features import Encoder
from pgkeras.tabular.recipe import Runtime

_MOST_LOADED = 64
_MOST_LOADED_BYTES = 64 << 20
_BYTES_PER_CATEGORY = 200


class Predictor:
    def __init__(self, version: Version) -> None:
        self._version = version
        self.recipe = versions.read_recipe(version)
        self._encoder = Encoder(self.recipe.features)
        self.choose = lru_cache(_MOST_LOADED)(self.recipe.choose)
        self.size = _BYTES_PER_CATEGORY * sum(len(f.categories) for f in self.recipe.features)
        self._session = None
        if self.recipe.runtime is Runtime.BACKEND:
            graph = versions.read_part(version, "graph")
            self._session = OnnxSession(graph)
            self.size += len(graph)

    @cached_property
    def row_input(self) -> RowInput:
        return RowInput(self.recipe.reading())

    def answers(self, raw: Raw) -> Doubles:
        size = self.recipe.rows_per_pass
        if len(raw) <= size:
            inputs = self.recipe.inputs(self._encoder(raw))
            session = self._session
            return self.recipe.answers(session.run(inputs) if session else self._in_engine(inputs))
        parts = []
        for start in range(0, len(raw), size):
            spi.check_cancel()
            parts.append(self.answers(raw[start : start + size]))
        return np.concatenate(parts)

    def layer_output(self, raw: Raw, layer: str) -> Floats:
        outputs = self._in_engine(self.recipe.inputs(self._encoder(raw)), layer)
        return np.hstack([output.reshape(len(raw), -1) for output in outputs])

    def _in_engine(self, inputs: list[Floats], layer: str | None = None) -> list[Floats]:
        """Holds no worker between calls, since the rows' own query may need one."""
        from pgkeras.db import engine  # which most first predictions can do without

        as_graph = layer is None and self.recipe.runtime is Runtime.ENGINE_ONNX
        with engine.start_job() as job:
            key = f"{self._version.digest} {as_graph}"
            return job.score(key, partial(self._servable, as_graph), inputs, layer)

    def _servable(self, as_graph: bool) -> Servable:
        if as_graph:
            return Servable(versions.read_part(self._version, "graph"))
        return Servable(None, *versions.read_network(self._version, "give a layer's output"))


_loaded: OrderedDict[str, Predictor] = OrderedDict()


def open_model(model: str | None) -> tuple[Predictor, Version]:
    version = open_version(model_name(model))
    return predictor_of(version), version


def predictor_of(version: Version) -> Predictor:
    """Kept by digest, since a name and a number can come to mean another model."""
    if predictor := _loaded.get(version.digest):
        _loaded.move_to_end(version.digest)
        return predictor
    admit("predict")  # which also checks that SQL and Python are of one release
    predictor = Predictor(version)
    while _loaded and (
        len(_loaded) >= _MOST_LOADED
        or predictor.size + sum(other.size for other in _loaded.values()) > _MOST_LOADED_BYTES
    ):
        _loaded.popitem(last=False)
    _loaded[version.digest] = predictor
    return predictor
