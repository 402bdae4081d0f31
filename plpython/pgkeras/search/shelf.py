"""The weights of a search's trials, which together could outgrow a backend's memory."""

import pickle
from contextlib import ExitStack

from pgkeras.db.job_files import FOLDER
from pgkeras.engine.dataset import scratch_file
from pgkeras.model.trials import Trained


class Shelf(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self._file = self.enter_context(scratch_file(FOLDER))
        self._places: dict[int, int] = {}

    def put(self, key: int, trained: Trained) -> None:
        self._places[key] = self._file.seek(0, 2)
        pickle.dump(trained, self._file)

    def get(self, key: int) -> Trained | None:
        if key not in self._places:
            return None
        self._file.seek(self._places[key])
        trained: Trained = pickle.load(self._file)
        return trained
