"""PostgreSQL's in-memory array layout, which is also its format on disk (utils/array.h).

After the length word come int32 fields: rank, offset of the data (0 without a NULL bitmap),
element type, the size of each dimension and each lower bound. Then the bitmap, then the elements.
"""

import math
import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgkeras.model.shapes import Shape

_LENGTH_WORD = 4  # offsets count it, although the bytes that reach us lack it
_PLAIN_ELEMENT = re.compile(r'[^\s{},"\\]+')


@dataclass(frozen=True)
class ArrayHeader:
    shape: Shape
    data_start: int
    present: np.ndarray | None = None  # from the bitmap, if there is one

    @property
    def has_nulls(self) -> bool:
        return self.present is not None and not self.present.all()

    def fill(self, values: np.ndarray, raw: bytes, dtype: np.dtype[Any]) -> None:
        """Leaves the places of NULLs as they are."""
        if self.present is None:
            values[:] = np.frombuffer(raw, dtype, len(values), self.data_start)
        else:
            values[self.present] = np.frombuffer(raw, dtype, self.present.sum(), self.data_start)


def read_header(raw: bytes) -> ArrayHeader:
    rank, offset = struct.unpack_from("=ii", raw)
    shape = struct.unpack_from(f"={rank}i", raw, 12)
    end = 12 + 8 * rank
    if not offset:
        return ArrayHeader(shape, end)
    # A bitmap stays after an update has filled every NULL.
    bitmap = np.frombuffer(raw[end : offset - _LENGTH_WORD], np.uint8)
    present = np.unpackbits(bitmap, count=math.prod(shape), bitorder="little")
    return ArrayHeader(shape, offset - _LENGTH_WORD, present.view(bool))


def array_doubles(raw: bytes) -> np.ndarray:
    """The flat elements of a float8[], with NaN for NULL."""
    header = read_header(raw)
    values = np.full(math.prod(header.shape or [0]), np.nan)
    header.fill(values, raw, np.dtype(np.float64))
    return values


def array_text(items: Iterable[str]) -> str:
    """A one-dimensional array as SQL writes it."""
    return "{" + ",".join(map(_element_text, items)) + "}"


def _element_text(item: str) -> str:
    if _PLAIN_ELEMENT.fullmatch(item) and item.upper() != "NULL":
        return item
    return '"' + item.replace("\\", "\\\\").replace('"', '\\"') + '"'
