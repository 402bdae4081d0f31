"""The losses and metrics that users may name."""

from collections.abc import Iterable

from pgkeras.model.shapes import FreeShape, Shape, shape_fits
from pgkeras.model.specs import Custom, CustomCode

LOSSES = (
    "BinaryCrossentropy",
    "BinaryFocalCrossentropy",
    "CategoricalCrossentropy",
    "CategoricalFocalCrossentropy",
    "CategoricalHinge",
    "CosineSimilarity",
    "Dice",
    "Hinge",
    "Huber",
    "KLDivergence",
    "LogCosh",
    "MeanAbsoluteError",
    "MeanAbsolutePercentageError",
    "MeanSquaredError",
    "MeanSquaredLogarithmicError",
    "Poisson",
    "SparseCategoricalCrossentropy",
    "SquaredHinge",
    "Tversky",
)
# These two stand for the binary or the categorical kind, whichever suits the output.
BY_OUTPUT = ("Accuracy", "Crossentropy")
METRICS = (
    *LOSSES,
    *BY_OUTPUT,
    "AUC",
    "BinaryAccuracy",
    "CategoricalAccuracy",
    "FalseNegatives",
    "FalsePositives",
    "LogCoshError",
    "Precision",
    "R2Score",
    "Recall",
    "RootMeanSquaredError",
    "SparseCategoricalAccuracy",
    "SparseTopKCategoricalAccuracy",
    "TopKCategoricalAccuracy",
    "TrueNegatives",
    "TruePositives",
)
_ALIASES = {
    "acc": "Accuracy",
    "bce": "BinaryCrossentropy",
    "ce": "Crossentropy",
    "huberloss": "Huber",
    "kld": "KLDivergence",
    "kullbackleiblerdivergence": "KLDivergence",
    "mae": "MeanAbsoluteError",
    "mape": "MeanAbsolutePercentageError",
    "mse": "MeanSquaredError",
    "msle": "MeanSquaredLogarithmicError",
    "rmse": "RootMeanSquaredError",
}
CUSTOM = "custom "  # before a stored function's name, where Keras's names stand
_BY_SPELLING = {name.lower(): name for name in METRICS} | _ALIASES


def find_function(spelling: str, among: tuple[str, ...], custom: CustomCode) -> str | None:
    """The class name for `mse`, `mean_squared_error` or `MeanSquaredError` alike."""
    name = _BY_SPELLING.get(spelling.lower().replace("_", ""))
    if name in among and not spelling.startswith("_"):
        return name
    return CUSTOM + spelling if spelling in custom and not custom[spelling].is_layer else None


def code_of(names: Iterable[str], custom: CustomCode) -> tuple[Custom, ...]:
    """Of those among the found names that are custom."""
    used = sorted({name for name in names if name.startswith(CUSTOM)})
    return tuple(custom[name.removeprefix(CUSTOM)] for name in used)


def is_sparse(name: str) -> bool:
    return name.startswith("Sparse")


def holds_class_numbers(target: Shape, output: FreeShape, loss: str) -> bool:
    """Whether a label gives classes by number, which only a sparse loss takes."""
    return (
        is_sparse(loss)
        and not shape_fits(target, output)
        and (shape_fits(target, output[:-1]) or shape_fits(target, (*output[:-1], 1)))
    )
