"""PostgreSQL's in-memory array layout, which is also its format on disk (utils/array.h).

After the length word come int32 fields: rank, offset of the data (0 without a NULL bitmap),
element type, the size of each dimension and each lower bound. Then the bitmap, then the elements.
"""

import math
import struct
from dataclasses import dataclass

import numpy as np

from pgkeras.model.specs import Shape

_LENGTH_WORD = 4  # offsets count it, although the bytes that reach us lack it


@dataclass(frozen=True)
class ArrayHeader:
    shape: Shape
    data_start: int
    has_bitmap: bool
    has_nulls: bool


def read_header(raw: bytes) -> ArrayHeader:
    rank, offset = struct.unpack_from("=ii", raw)
    shape = struct.unpack_from(f"={rank}i", raw, 12)
    end = 12 + 8 * rank
    if not offset:
        return ArrayHeader(shape, end, has_bitmap=False, has_nulls=False)
    # A bitmap stays after an update has filled every NULL.
    bitmap = np.frombuffer(raw[end : offset - _LENGTH_WORD], np.uint8)
    present = np.unpackbits(bitmap, count=math.prod(shape), bitorder="little")
    return ArrayHeader(shape, offset - _LENGTH_WORD, has_bitmap=True, has_nulls=not present.all())
