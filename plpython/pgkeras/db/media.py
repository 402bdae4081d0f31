"""From texts and image files to raw slots. Only models that have them load their libraries."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pgkeras.model.shapes import Floats
from pgkeras.tabular.columns import Column, Vocabulary


def read_media(
    column: Column,
    vocabulary: Vocabulary | None,
    values: Sequence[Any],
    name_row: Callable[[int], str],
) -> Floats:
    if vocabulary is None:
        from pgkeras.db.pictures import pixels

        return pixels(values, column, name_row)
    from pgkeras.tabular.words import different_words

    slots = np.zeros((len(values), column.width), np.float32)
    for row, text in zip(slots, values, strict=True):
        words = different_words(text, column.width)
        row[: len(words)] = list(map(vocabulary.__getitem__, words))
    return slots
