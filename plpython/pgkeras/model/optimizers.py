"""The optimizers that users may name, with their arguments."""

import math
from collections.abc import Mapping
from typing import TypeGuard

from pgkeras.errors import PgKerasError, excerpt
from pgkeras.model.specs import Optimizer

COMMON_ARGUMENTS = (
    "learning_rate",
    "decay",
    "weight_decay",
    "clipnorm",
    "clipvalue",
    "global_clipnorm",
)
_MOMENTS = ("beta_1", "beta_2", "epsilon")
ARGUMENTS = {
    "SGD": ("momentum", "nesterov"),
    "RMSprop": ("rho", "momentum", "epsilon", "centered"),
    "Adam": (*_MOMENTS, "amsgrad"),
    "AdamW": (*_MOMENTS, "amsgrad"),
    "Adamax": _MOMENTS,
    "Nadam": _MOMENTS,
    "Adagrad": ("initial_accumulator_value", "epsilon"),
    "Adadelta": ("rho", "epsilon"),
    "Ftrl": (
        "learning_rate_power",
        "initial_accumulator_value",
        "l1_regularization_strength",
        "l2_regularization_strength",
        "l2_shrinkage_regularization_strength",
        "beta",
    ),
}
_SWITCHES = ("nesterov", "centered", "amsgrad")
_FRACTIONS = ("momentum", "rho", "beta_1", "beta_2")
_BY_SPELLING = {name.lower(): name for name in ARGUMENTS}


def make_optimizer(spelling: str, given: Mapping[str, object]) -> Optimizer:
    name = _BY_SPELLING.get(spelling.lower())
    if name is None:
        raise PgKerasError(
            f'unknown optimizer "{excerpt(spelling)}"', f"Use one of {', '.join(ARGUMENTS)}."
        )
    allowed = (*COMMON_ARGUMENTS, *ARGUMENTS[name])
    arguments: dict[str, float | bool] = {}
    for written, value in given.items():
        key = "learning_rate" if written == "lr" else written
        if key not in allowed:
            raise PgKerasError(
                f'optimizer {name} has no argument "{excerpt(written)}"',
                f"It takes lr, {', '.join(allowed)}.",
            )
        if value is not None:
            arguments[key] = _checked_value(written, value)
    decay = arguments.pop("decay", 0.0)
    return Optimizer(name, tuple(sorted(arguments.items())), decay)


def _checked_value(key: str, value: object) -> float | bool:
    if key in _SWITCHES:
        if isinstance(value, int) and value in (0, 1):
            return bool(value)
        wanted = "True or False"
    else:
        low, high, wanted = 0.0, math.inf, "a number that is not negative"
        if key in _FRACTIONS:
            high, wanted = 1.0, "a number from 0 to 1"
        elif key == "learning_rate_power":
            low, high, wanted = -math.inf, 0.0, "a number that is not positive"
        if is_number(value) and low <= value <= high:
            return float(value)
    raise PgKerasError(
        f'invalid value {excerpt(repr(value))} for optimizer argument "{key}"', f"Give {wanted}."
    )


def is_number(value: object) -> TypeGuard[float]:
    """Whether it is a number that float32 can hold."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 3e38
