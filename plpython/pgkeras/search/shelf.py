"""The weights of a search's trials, which together could outgrow a backend's memory."""

import pickle
from contextlib import ExitStack

import numpy as np

from pgkeras.db import engine
from pgkeras.model.trials import Trained


class Shelf(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._store = self.enter_context(engine.lease()).new_store([1])
        self._places: dict[int, tuple[int, int]] = {}

    def put(self, key: int, trained: Trained) -> None:
        start = self._store.count
        self._store.append(np.frombuffer(pickle.dumps(trained), np.uint8))
        self._places[key] = start, self._store.count

    def get(self, key: int) -> Trained | None:
        if key not in self._places:
            return None
        trained: Trained = pickle.loads(self._store.read(0, *self._places[key], np.uint8).data)
        return trained
