"""MADlib's grids of parameters, as a space of configurations."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pgkeras.errors import PgKerasError, excerpt
from pgkeras.madlib.params import is_grid, parse_grid
from pgkeras.model.optimizers import ARGUMENTS
from pgkeras.search.space import Dimension, Draw, Interval, parse_dimension

_OPTIMIZERS = "optimizer_params_list"
_WHOLE_NUMBERS = ("batch_size", "epochs", "initial_epoch", "steps_per_epoch", "verbose")
_SPELLINGS = {name.lower(): name for name in ARGUMENTS}

_Grid = Mapping[str, Dimension]


class Choice(NamedTuple):
    """A row of a selection table, without its key."""

    model_id: int
    compile_params: str
    fit_params: str


class Grids:
    def __init__(
        self, model_ids: Sequence[int], compile_grid: str | None, fit_grid: str | None
    ) -> None:
        self._model_ids = model_ids
        written = parse_grid(compile_grid, "compile_params_grid")
        listed = written.get(_OPTIMIZERS, [])
        for entry in listed:
            if not entry or not is_grid(entry):
                raise PgKerasError(
                    f"{_OPTIMIZERS} holds {excerpt(entry)}, which is empty or no dict of lists",
                    "Write, for example, {'optimizer': ['Adam'], 'lr': [0.001, 0.01]}.",
                )
            if twice := sorted(written.keys() & {*entry, "optimizer"}):
                raise PgKerasError(
                    f'"{twice[0]}" is both in {_OPTIMIZERS} and beside it', "Leave one out."
                )
        self._optimizers = list(map(_dimensions, listed))
        self._compile = _dimensions(written)
        self._fit = _dimensions(parse_grid(fit_grid, "fit_params_grid"))

    def require_fit_for_hyperopt(self) -> None:
        if not self._optimizers:
            raise PgKerasError(
                f"hyperopt needs {_OPTIMIZERS} in compile_params_grid", "List the optimizers there."
            )
        for grid in (*self._optimizers, self._compile, self._fit):
            for key, values in grid.items():
                if isinstance(values, Interval) and values.scale == "log_near_one":
                    raise PgKerasError(
                        f'hyperopt cannot take log_near_one for "{key}"', "Use linear or log."
                    )

    def define(self, draw: Draw) -> Choice:
        place = draw(_OPTIMIZERS, range(len(self._optimizers))) if self._optimizers else None
        values: dict[str, Any] = {}
        for key, dimension in self._compile.items():
            if key == _OPTIMIZERS:
                values["optimizer"] = _optimizer(
                    _drawn(draw, str(place), self._optimizers[place or 0])
                )
            else:
                values[key] = draw(f"compile/{key}", dimension)
        optimizer = values.pop("optimizer", "RMSprop")
        if str(optimizer).lower() in _SPELLINGS:
            optimizer = _optimizer({"optimizer": optimizer})
        for key in values.keys() & {"metrics", "weighted_metrics"}:
            values[key] = [values[key]] if isinstance(values[key], str) else values[key]
        fit = _drawn(draw, "fit", self._fit)
        model_id = draw("model_id", self._model_ids)
        return Choice(model_id, _pairs({"optimizer": optimizer, **values}), _pairs(fit))


def _dimensions(grid: Mapping[str, list[Any]]) -> _Grid:
    return {
        key: parse_dimension(key, values, key in _WHOLE_NUMBERS) for key, values in grid.items()
    }


def _drawn(draw: Draw, prefix: str, grid: _Grid) -> dict[str, Any]:
    return {key: draw(f"{prefix}/{key}", dimension) for key, dimension in grid.items()}


def _optimizer(values: dict[str, Any]) -> str:
    name = str(values.pop("optimizer", "RMSprop"))
    return f"{_SPELLINGS.get(name.lower(), name)}({_pairs(values)})"


def _pairs(values: Mapping[str, Any]) -> str:
    return ",".join(f"{key}={_literal(value)}" for key, value in values.items())


def _literal(value: Any) -> str:
    """As repr, but without blanks."""
    if isinstance(value, list):
        return f"[{','.join(map(_literal, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key!r}:{_literal(item)}" for key, item in value.items()) + "}"
    return repr(value)
