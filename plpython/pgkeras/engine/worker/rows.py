"""A dataset in a worker: the backend's files, mapped without a copy."""

import gc
import mmap
import os
from collections.abc import Sequence
from weakref import WeakSet

import numpy as np

from pgkeras.engine.worker.backend import backend
from pgkeras.model.shapes import Floats, Shape
from pgkeras.model.specs import Layout

_mapped: WeakSet[mmap.mmap] = WeakSet()


class Rows:
    def __init__(self, layout: Layout, descriptors: Sequence[int]) -> None:
        try:
            shapes = (*layout.inputs, *layout.answers)
            mapped = [_map(*column) for column in zip(descriptors, shapes, strict=True)]
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        self.layout, self.count, split = layout, len(mapped[0]), len(layout.inputs)
        self.host_inputs, self.host_targets = mapped[:split], mapped[split:]
        placed = backend.place(mapped)
        self.inputs, self.targets = placed[:split], placed[split:]


def release_all() -> bool:
    """Whether a finished job's files are let go.

    Tracing leaves cycles that can refer to rows, and a failed XLA compilation keeps them for good.
    """
    if _mapped:
        gc.collect()
    return not _mapped


def _map(descriptor: int, shape: Shape) -> Floats:
    _mapped.add(memory := mmap.mmap(descriptor, 0))
    return np.frombuffer(memory, np.float32).reshape(-1, *shape)
