"""Keeps the compiled code of recent models. Their state is reset before each use."""

from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from pgkeras.engine.worker.judge import Judge
from pgkeras.engine.worker.loop import TrainingLoop
from pgkeras.engine.worker.network import Network
from pgkeras.engine.worker.optimizer import without_numbers
from pgkeras.engine.worker.rows import Rows
from pgkeras.model.shapes import Floats
from pgkeras.model.specs import Architecture, Layout, Objective, Training

_KEPT = 8


class Program:
    """A network and what has been compiled for it."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.judge = lru_cache(_KEPT)(self._make_judge)
        self._loop = lru_cache(_KEPT)(self._make_loop)

    def fresh_loop(self, training: Training) -> TrainingLoop:
        loop = self._loop(replace(training, optimizer=without_numbers(training.optimizer)))
        loop.optimizer.reset(training.optimizer)
        return loop

    def judge_of(self, rows: Rows, objective: Objective, units: Mapping[int, Floats]) -> Judge:
        judge = self.judge(objective, rows.layout)
        judge.set_units(units)
        judge.require_known_classes(rows)
        return judge

    def _make_judge(self, objective: Objective, layout: Layout) -> Judge:
        return Judge(self.network, objective, layout)

    def _make_loop(self, training: Training) -> TrainingLoop:
        return TrainingLoop(self.network, self.judge(training.objective, training.layout), training)


_recent: OrderedDict[Architecture, Program] = OrderedDict()


def fresh_program(architecture: Architecture, seed: int) -> Program:
    if program := _recent.pop(architecture, None):
        program.network.reset(seed)
    else:
        program = Program(Network(architecture, seed))
    if program.network.is_reusable:
        _recent[architecture] = program
    if len(_recent) > _KEPT:
        _recent.popitem(last=False)
    return program


@lru_cache(_KEPT)
def trial_program(token: bytes, architecture: Architecture) -> Program:
    """For a trial that comes back with all its values, even if no other could use the program."""
    return fresh_program(architecture, 0)
