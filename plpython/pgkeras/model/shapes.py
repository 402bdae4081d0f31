"""Arrays and their shapes."""

from typing import Any, TypeAlias

import numpy as np

# Not numpy.typing's NDArray, whose import would delay a connection's first prediction.
Floats: TypeAlias = np.ndarray[Any, np.dtype[np.float32]]
Shape: TypeAlias = tuple[int, ...]  # of one example
FreeShape: TypeAlias = tuple[int | None, ...]  # None takes any size
EMBEDDING = "embedding"  # a layer that every network with a hidden one has


def shape_fits(actual: Shape, expected: FreeShape) -> bool:
    return len(actual) == len(expected) and all(
        wanted in (None, size) for size, wanted in zip(actual, expected, strict=True)
    )


def rows_per_pass(values_per_example: int) -> int:
    """When nothing is trained: enough to be quick, and few enough to stay in cache."""
    return min(8192, 4_000_000 // max(1, values_per_example) + 1)


def show_shape(shape: FreeShape) -> str:
    return f"[{', '.join('any' if size is None else str(size) for size in shape)}]"
