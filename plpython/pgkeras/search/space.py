"""Draws configurations. A door defines its space as a function that asks for each value in turn."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeAlias, TypeVar

from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.model.optimizers import is_number

MAX_CONFIGURATIONS = 10_000
SCALES = ("linear", "log", "log_near_one")
_REDRAWS = 100
_RANDOM_BEFORE_TPE = 5

C = TypeVar("C")


@dataclass(frozen=True)
class Interval:
    low: float
    high: float
    scale: str
    is_whole: bool


Dimension: TypeAlias = Sequence[Any] | Interval  # choices, or a range
Draw: TypeAlias = Callable[[str, Dimension], Any]  # by a name that is unique in the space


def parse_dimension(name: str, values: Sequence[Any], is_whole: bool = False) -> Dimension:
    """`[low, high, scale]` is a range, and any other list holds choices."""
    *bounds, scale = values
    if not bounds or not isinstance(scale, str) or any(isinstance(x, str) for x in bounds):
        return values
    if len(bounds) == 2 and all(map(is_number, bounds)) and scale in SCALES:
        low, high = bounds
        in_reach = {"linear": True, "log": low > 0, "log_near_one": high < 1}[scale]
        if low < high and in_reach and (not is_whole or math.ceil(low) <= high):
            return Interval(low, high, scale, is_whole)
    raise PgKerasError(
        f'invalid distribution {excerpt(list(values))} for "{excerpt(name)}"',
        f"Write [low, high, kind] with low below high, and a kind among {', '.join(SCALES)}. "
        "log needs low above 0, and log_near_one needs high below 1.",
    )


def grid(define: Callable[[Draw], C]) -> Iterator[C]:
    """Every combination. The value that is asked for last varies fastest."""
    places: list[int] = []
    sizes: list[int] = []

    def draw(name: str, dimension: Dimension) -> Any:
        if isinstance(dimension, Interval):
            raise PgKerasError(
                f'a grid search cannot take the distribution of "{name.rpartition("/")[2]}"',
                "List its values, or use a random search.",
            )
        sizes.append(len(dimension))
        places.extend([0] * (len(sizes) - len(places)))
        return dimension[places[len(sizes) - 1]]

    for _ in range(MAX_CONFIGURATIONS):
        sizes.clear()
        yield define(draw)
        while places and places[-1] + 1 == sizes[len(places) - 1]:
            places.pop()
        if not places:
            return
        places[-1] += 1
    raise too_many()


def each_value(define: Callable[[Draw], C]) -> Iterator[C]:
    """A few configurations in which every choice occurs, and both ends of every range."""
    waiting: dict[str, list[Any]] = {}
    first: dict[str, Any] = {}
    reached_by: dict[str, dict[str, Any]] = {}  # the choices under which a name is asked for

    def define_with(fixed: dict[str, Any]) -> C:
        def draw(name: str, dimension: Dimension) -> Any:
            if name not in first:
                first[name], *waiting[name] = _ends(dimension)
                reached_by[name] = fixed
            return fixed.get(name, first[name])

        return define(draw)

    yield define_with({})
    while waiting:
        name, values = waiting.popitem()
        yield from (define_with(reached_by[name] | {name: value}) for value in values)


def too_many() -> PgKerasError:
    return PgKerasError(
        f"a search has at most {MAX_CONFIGURATIONS} configurations",
        "Ask for fewer.",
        SqlState.OVER_LIMIT,
    )


class Sampler(Generic[C]):
    """Random draws, or those that TPE expects to do well. Both come from Optuna."""

    def __init__(self, define: Callable[[Draw], C], seed: int, learns: bool = False) -> None:
        import optuna  # which takes a while, and which a grid does without

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._optuna, self._define, self._learns = optuna, define, learns
        self._random = optuna.samplers.RandomSampler(seed % 2**32)
        self._tpe = optuna.samplers.TPESampler(
            seed=seed % 2**32, n_startup_trials=_RANDOM_BEFORE_TPE
        )
        self._study = optuna.create_study()
        self._trials: dict[int, Any] = {}
        self._seen: set[str] = set()

    def ask(self, key: int, may_repeat: bool = True) -> C | None:
        """A new configuration. In a space that has run out, an old one, or else None."""
        for attempt in range(_REDRAWS):
            self._study.sampler = self._tpe if self._learns and not attempt else self._random
            self._trials[key] = trial = self._study.ask()
            configuration = self._define(partial(_suggest, trial))
            is_new = repr(configuration) not in self._seen
            if is_new or (may_repeat and attempt == _REDRAWS - 1):
                self._seen.add(repr(configuration))
                return configuration
            self._study.tell(trial, state=self._optuna.trial.TrialState.FAIL)
        return None

    def tell(self, key: int, loss: float) -> None:
        """A trial that failed has an infinite loss, and so teaches what to avoid."""
        if key in self._trials:
            self._study.tell(self._trials.pop(key), loss)


def _ends(dimension: Dimension) -> Sequence[Any]:
    if not isinstance(dimension, Interval):
        return dimension
    low, high = dimension.low, dimension.high
    return (math.ceil(low), math.floor(high)) if dimension.is_whole else (low, high)


def _suggest(trial: Any, name: str, dimension: Dimension) -> Any:
    if not isinstance(dimension, Interval):
        return dimension[trial.suggest_categorical(name, range(len(dimension)))]
    low, high, is_log = dimension.low, dimension.high, dimension.scale == "log"
    if dimension.is_whole:
        return trial.suggest_int(name, math.ceil(low), math.floor(high), log=is_log)
    if dimension.scale == "log_near_one":
        return 1 - trial.suggest_float(name, 1 - high, 1 - low, log=True)
    return trial.suggest_float(name, low, high, log=is_log)
