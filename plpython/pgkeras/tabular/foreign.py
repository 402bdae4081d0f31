"""The features and targets of a network that was trained elsewhere, from what its importer says."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pgkeras.errors import PgKerasError, excerpt
from pgkeras.model.optimizers import is_number
from pgkeras.model.shapes import Floats, FreeShape, show_shape
from pgkeras.model.specs import Signature
from pgkeras.tabular.columns import Column, Form
from pgkeras.tabular.features import Feature, Kind
from pgkeras.tabular.targets import Target, Task, check_target
from pgkeras.tabular.wiring import are_probabilities

_KEYS = ("centre", "scale", "shape", "one_hot", "embedding", "image")


@dataclass(frozen=True)
class Output:
    name: str | None
    classes: Sequence[str] | None
    type: str = "text"
    may_be_padded: bool = False


def features(
    model: Signature,
    names: Sequence[str] | None,
    encoders: Mapping[str, Any],
    all_arrays: bool = False,
) -> list[Feature]:
    """With a name for each input, those are arrays. Otherwise each name is one number."""
    count = len(model.inputs)
    names = names or (["input"] if count == 1 else [f"input_{at + 1}" for at in range(count)])
    if unknown := sorted(encoders.keys() - set(names)):
        raise PgKerasError(
            f'encoders names "{excerpt(unknown[0])}", which is not in features',
            "List the model's columns in features.",
        )
    shapes: Sequence[FreeShape] = [()] * len(names)
    if len(names) == count:
        shapes = [() if shape == (1,) and not all_arrays else shape for shape in model.inputs]
    return [
        _feature(name, shape, encoders.get(name, {}))
        for name, shape in zip(names, shapes, strict=True)
    ]


def targets(
    outputs: Sequence[Floats], described: Sequence[Output], task: str | None
) -> list[Target]:
    """`outputs` are the model's for some made-up rows."""
    if len(described) != len(outputs):
        if described[0].classes or described[0].name:
            raise PgKerasError(
                f"the model has {len(outputs)} outputs, but {len(described)} are described",
                "Leave out classes and target. The outputs are then output_1, output_2 and so on.",
            )
        described = [Output(f"output_{at + 1}", None) for at in range(len(outputs))]
    return [_target(*pair, task) for pair in zip(outputs, described, strict=True)]


def _feature(name: str, shape: FreeShape, given: Any) -> Feature:
    if not isinstance(given, dict) or given.keys() - set(_KEYS):
        raise _invalid(name, f"an object with some of {', '.join(_KEYS)}")
    for kind in (Kind.ONE_HOT, Kind.EMBEDDING):
        if kind in given:
            listed = given[kind]
            if len(given) > 1 or not _is_list_of(listed, str) or len(set(listed)) < len(listed):
                raise _invalid(name, f"only {kind}, with a list of different texts")
            return Feature(Column(name, Form.TEXT, "text"), kind, categories=tuple(listed))
    if "shape" in given and not (_is_list_of(given["shape"], int) and min(given["shape"]) > 0):
        raise _invalid(name, "shape as a list of sizes")
    fixed = tuple(given.get("shape", shape))
    if None in fixed:
        raise _invalid(
            name, f'its shape, since the model takes {show_shape(fixed)}: {{"shape": [10]}}'
        )
    column = (
        Column(name, Form.ARRAY, "real[]", fixed)
        if fixed
        else Column(name, Form.NUMBER, "double precision")
    )
    if given.get("image"):
        if len(fixed) != 3 or fixed[2] not in (1, 3):
            raise _invalid(
                name, "image only for an input with a height, a width, and 1 or 3 channels"
            )
        column = Column(name, Form.IMAGE, "bytea", fixed)
    centre, scale = (
        _numbers(name, given.get(*key), column.width) for key in (("centre", 0), ("scale", 1))
    )
    if 0 in scale:
        raise _invalid(name, "a scale that is not 0")
    return Feature(
        column,
        Kind.IMAGE if given.get("image") else Kind.RAW,
        centre,
        tuple(1 / value for value in scale),
    )


def _numbers(name: str, given: Any, width: int) -> tuple[float, ...]:
    values = given if isinstance(given, list) else [given]
    if not values or width % len(values) or not all(map(is_number, values)):
        raise _invalid(name, "centre and scale as numbers, or as lists for the last dimension")
    return tuple(map(float, values))


def _is_list_of(value: Any, kind: type) -> bool:
    return isinstance(value, list) and bool(value) and all(type(item) is kind for item in value)


def _target(outputs: Floats, given: Output, task: str | None) -> Target:
    name, units = given.name or "target", math.prod(outputs.shape[1:])
    outputs = outputs.reshape(len(outputs), units)
    text = Column(name, Form.TEXT, given.type)
    classes = tuple(map(text.canonical, given.classes or map(str, range(max(2, units)))))
    one_of = Target(text, Task.BINARY if len(classes) == 2 else Task.MULTICLASS, units, classes)
    is_softmax = units > 1 and are_probabilities(outputs, one_of)
    if task == Task.REGRESSION or not (task or given.classes or is_softmax):
        column = Column(name, Form.ARRAY, "real[]", (units,))
        return Target(
            column if units > 1 else Column(name, Form.NUMBER, "real"), Task.REGRESSION, units
        )
    labels = Target(replace(text, type="text[]"), Task.MULTILABEL, units, classes[:units])
    is_sigmoids = units > 1 and not is_softmax and are_probabilities(outputs, labels)
    target = (
        labels
        if task == Task.MULTILABEL or (is_sigmoids and task in (None, "classification"))
        else one_of
    )
    fits = len(classes) == max(2, units) or (given.may_be_padded and len(classes) < units)
    if not (fits or (target is labels and len(classes) == units)) or len(set(classes)) < len(
        classes
    ):
        raise PgKerasError(
            f"{len(set(classes))} different classes are given, but the model gives {units} values",
            "Give one class for each unit of the output, or two for a single unit.",
        )
    if target is labels and given.may_be_padded:  # which was trained on one class for each row
        target = one_of
    check_target(target, task or "classification", 0)
    return replace(target, gives_logits=not (is_sigmoids or are_probabilities(outputs, target)))


def _invalid(name: str, wanted: str) -> PgKerasError:
    return PgKerasError(
        f'the encoder of "{excerpt(name)}" is missing or invalid', f"Give {wanted}."
    )
