"""Reads compile_params and fit_params. Python's parser gives a syntax tree; nothing is run."""

import ast
import warnings
from dataclasses import dataclass, field
from typing import Any, TypeGuard

from pgkeras.errors import PgKerasError, SqlState, excerpt
from pgkeras.model.objectives import LOSSES, METRICS, code_of, find_function
from pgkeras.model.optimizers import is_number, make_optimizer
from pgkeras.model.specs import Batching, CustomCode, Objective, Optimizer
from pgkeras.model.trials import Logs

MAX_CHARACTERS = 1_000_000
_COMPILE_KEYS = (
    "optimizer",
    "loss",
    "metrics",
    "loss_weights",
    "weighted_metrics",
    "sample_weight_mode",
)
_LEAST = {"batch_size": 1, "epochs": 1, "initial_epoch": 0, "steps_per_epoch": 1}
_FIT_KEYS = (*_LEAST, "verbose", "shuffle", "class_weight", "callbacks")
_TENSORBOARD_KEYS = (
    "log_dir",
    "histogram_freq",
    "batch_size",
    "update_freq",
    "write_graph",
    "write_grad",
    "write_images",
)
_MAX_INTEGER = 2**31 - 1
_MAX_CLASS = 1_000_000


@dataclass(frozen=True)
class Functions:
    """The custom losses and metrics that may be named."""

    custom: CustomCode = field(default_factory=dict)
    object_table: str | None = None

    def find(self, role: str, spelling: str) -> str:
        known = LOSSES if role == "loss" else METRICS
        if name := find_function(spelling, known, self.custom):
            return name
        elsewhere = (
            f"not in table {self.object_table}"
            if self.object_table
            else "no object table was given"
        )
        raise PgKerasError(
            f'{role} "{excerpt(spelling)}" is not built in, and {elsewhere}',
            f"Use one of {', '.join(known)}, in that spelling or with underscores.",
        )


_NONE = Functions()


@dataclass(frozen=True)
class CompileParams:
    """Losses and metrics are kept as written."""

    optimizer: Optimizer
    losses: tuple[str, ...]
    loss_weights: list[float] | dict[str, float] | None
    metrics: tuple[str, ...]
    weighted_metrics: tuple[str, ...]
    functions: Functions

    @property
    def loss_type(self) -> str:
        return ", ".join(self.losses)

    def objective(self, outputs: tuple[str, ...]) -> Objective:
        losses = self.losses * len(outputs) if len(self.losses) == 1 else self.losses
        weights = self.loss_weights or {}
        if isinstance(weights, dict):
            if unknown := sorted(weights.keys() - outputs):
                raise PgKerasError(
                    f'loss_weights names "{excerpt(unknown[0])}", which is no output of the model',
                    f"Its outputs are {', '.join(outputs)}.",
                )
            weights = [weights.get(name, 1.0) for name in outputs]
        for key, values in (("loss", losses), ("loss_weights", weights)):
            if len(values) != len(outputs):
                raise PgKerasError(
                    f"{key} has {len(values)} entries, but the model has {len(outputs)} outputs",
                    "Give one entry for each output.",
                )
        found = tuple(self.functions.find("loss", name) for name in losses)
        metrics = tuple(
            self.functions.find("metric", name) for name in self.metrics + self.weighted_metrics
        )
        custom = code_of(found + metrics, self.functions.custom)
        return Objective(found, tuple(map(float, weights)), metrics, custom=custom)


@dataclass(frozen=True)
class FitParams:
    batching: Batching
    epochs: int  # in each iteration
    class_weights: tuple[tuple[int, float], ...]
    logs: Logs | None


def parse_compile_params(text: str | None, functions: Functions = _NONE) -> CompileParams:
    given = _keywords(text or "", "compile_params", _COMPILE_KEYS)
    if missing := [key for key in ("optimizer", "loss") if key not in given]:
        raise PgKerasError(
            f"compile_params has no {' and no '.join(missing)}",
            "Write, for example, optimizer='adam', loss='categorical_crossentropy'.",
        )
    optimizer, losses = _optimizer(given.pop("optimizer")), _losses(given.pop("loss"))
    values = {key: _literal(key, node) for key, node in given.items()}
    if values.get("sample_weight_mode") not in (None, "temporal"):
        raise _invalid("sample_weight_mode", values["sample_weight_mode"], "None or 'temporal'")
    weights = values.get("loss_weights")
    by_name = isinstance(weights, dict) and all(isinstance(key, str) for key in weights)
    numbers = list(weights.values()) if isinstance(weights, dict) and by_name else weights
    if weights is not None and not (isinstance(numbers, list) and all(map(is_number, numbers))):
        raise _invalid("loss_weights", weights, "None, or a list or dict of numbers")
    metrics, weighted = (_metrics(key, values.get(key)) for key in ("metrics", "weighted_metrics"))
    for role, names in (("loss", losses), ("metric", metrics + weighted)):
        for name in names:
            functions.find(role, name)
    return CompileParams(optimizer, losses, weights, metrics, weighted, functions)


def parse_fit_params(text: str | None) -> FitParams:
    given = _keywords(text or "", "fit_params", _FIT_KEYS)
    callbacks = given.pop("callbacks", None)
    logs = _logs(callbacks) if callbacks else None
    literals = {key: _literal(key, node) for key, node in given.items()}
    values = {key: value for key, value in literals.items() if value is not None}
    for key, least in _LEAST.items():
        value = values.get(key, least)
        if type(value) is not int or not least <= value <= _MAX_INTEGER:
            raise _invalid(key, value, f"an integer of at least {least}")
    if values.get("verbose", 0) not in (0, 1, 2, "auto"):
        raise _invalid("verbose", values["verbose"], "0, 1 or 2")
    shuffle = values.get("shuffle", True)
    if shuffle not in (True, False, "batch"):
        raise _invalid("shuffle", shuffle, "True, False or 'batch'")
    weights = values.get("class_weight", {})
    if not isinstance(weights, dict) or not all(
        type(key) is int and 0 <= key < _MAX_CLASS and is_number(weight) and weight >= 0
        for key, weight in weights.items()
    ):
        raise _invalid("class_weight", weights, "a dict from class index to weight")
    return FitParams(
        Batching(
            values.get("batch_size", 32),
            "batch" if shuffle == "batch" else bool(shuffle),
            values.get("steps_per_epoch"),
        ),
        max(0, values.get("epochs", 1) - values.get("initial_epoch", 0)),
        tuple(sorted((key, float(weight)) for key, weight in weights.items())),
        logs,
    )


def parse_optimizer(text: str) -> Optimizer:
    return _optimizer(ast.Constant(text[:MAX_CHARACTERS]))


def fingerprint(text: str) -> frozenset[tuple[str, str]]:
    """Is equal for valid strings that differ only in their order, blanks and outer quotes."""
    given = _keywords(text, "parameters", _COMPILE_KEYS + _FIT_KEYS)
    return frozenset((key, ast.dump(_unquoted(node) or node)) for key, node in given.items())


def parse_settings(text: str, argument: str, allowed: tuple[str, ...]) -> dict[str, Any]:
    """Literals, or bare words."""
    given = _keywords(text, argument, allowed)
    return {
        k: node.id if isinstance(node, ast.Name) else _literal(k, node) for k, node in given.items()
    }


def parse_grid(text: str | None, argument: str) -> dict[str, list[Any]]:
    node = _tree(text) if text and len(text) <= MAX_CHARACTERS else None
    grid = _literal(argument, node) if node else None
    if not is_grid(grid):
        raise PgKerasError(
            f"{argument} is no dict of lists: {excerpt(text)}",
            "Write, for example, {'batch_size': [32, 64], 'epochs': [1]}.",
        )
    return grid


def is_grid(value: object) -> TypeGuard[dict[str, list[Any]]]:
    return isinstance(value, dict) and all(
        isinstance(key, str) and key.isidentifier() and isinstance(values, list) and values
        for key, values in value.items()
    )


def _keywords(text: str, argument: str, allowed: tuple[str, ...]) -> dict[str, ast.expr]:
    if len(text) > MAX_CHARACTERS:
        raise PgKerasError(
            f"{argument} is longer than {MAX_CHARACTERS} characters",
            "Shorten it.",
            SqlState.OVER_LIMIT,
        )
    call = _call(_tree(f"f({text}\n)"))
    if call is None:
        raise PgKerasError(
            f"cannot read {argument} '{excerpt(text)}'",
            "Write key=value pairs between commas, with Python's literals as values.",
        )
    _require_known(call[1], argument, allowed)
    return call[1]


def _require_known(given: dict[str, ast.expr], argument: str, allowed: tuple[str, ...]) -> None:
    for key in given:
        if key not in allowed:
            raise PgKerasError(
                f'unknown key "{excerpt(key)}" in {argument}', f"The keys are {', '.join(allowed)}."
            )


def _tree(text: str) -> ast.expr | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _unquoted(node: ast.expr) -> ast.expr | None:
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    return _tree(ast.literal_eval(node)) if is_text else node


def _call(node: ast.expr | None) -> tuple[str, dict[str, ast.expr]] | None:
    """The name and keywords of `name(key=value, ...)`. A repeated key keeps its last value."""
    match node:
        case ast.Call(func=ast.Name(id=name), args=[], keywords=keywords):
            if all(keyword.arg for keyword in keywords):
                return name, {str(keyword.arg): keyword.value for keyword in keywords}
    return None


def _literal(key: str, node: ast.expr) -> Any:
    try:
        value = ast.literal_eval(node)
        repr(value)  # fails for integers that are too long to show in a message
        return value
    except (ValueError, TypeError, RecursionError, OverflowError):
        raise PgKerasError(
            f'the value of "{key}" is not a literal: {_shown(node)}',
            "Write a number, a quoted string, True, False, None, a list or a dict.",
        ) from None


def _optimizer(written: ast.expr) -> Optimizer:
    node = _unquoted(written)
    call = (node.id, {}) if isinstance(node, ast.Name) else _call(node)
    if call is None:
        raise PgKerasError(
            f"cannot read optimizer {_shown(written)}",
            "Write a name and keyword arguments, such as Adam(lr=0.01).",
        )
    return make_optimizer(call[0], {key: _literal(key, value) for key, value in call[1].items()})


def _losses(written: ast.expr) -> tuple[str, ...]:
    names = []
    for node in written.elts if isinstance(written, ast.List) and written.elts else [written]:
        match node:
            case ast.Name(id=name) | ast.Constant(value=str(name)):
                names.append(name)
            case _:
                raise PgKerasError(
                    f"cannot read loss {_shown(written)}",
                    "Write a name without a module, or a list with a name for each output.",
                )
    return tuple(names)


def _metrics(key: str, value: object) -> tuple[str, ...]:
    if value is None:
        return ()
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise _invalid(key, value, "None or a list of quoted names")
    return tuple(dict.fromkeys(value))


def _logs(written: ast.expr) -> Logs:
    node = _unquoted(written)
    call = _call(node.elts[0]) if isinstance(node, ast.List) and len(node.elts) == 1 else None
    if call is None or call[0] != "TensorBoard" or "log_dir" not in call[1]:
        raise PgKerasError(
            f"callbacks is not a list of one TensorBoard call with a log_dir: {_shown(written)}",
            "Leave callbacks out.",
        )
    _require_known(call[1], "TensorBoard", _TENSORBOARD_KEYS)
    values = {key: _literal(key, node) for key, node in call[1].items()}
    folder, every = values["log_dir"], values.get("histogram_freq") or 0
    if not isinstance(folder, str) or not folder or "\0" in folder:
        raise _invalid("log_dir", folder, "a quoted path")
    if type(every) is not int or every < 0:
        raise _invalid("histogram_freq", every, "a number of epochs")
    return Logs(f"{folder}0", every)  # MADlib adds the segment's number


def _shown(node: ast.expr) -> str:
    try:
        return excerpt(ast.unparse(node))
    except (RecursionError, ValueError):
        return "..."


def _invalid(key: str, value: object, wanted: str) -> PgKerasError:
    return PgKerasError(f'invalid value {excerpt(repr(value))} for "{key}"', f"Give {wanted}.")
