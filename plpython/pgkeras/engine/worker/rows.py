"""A dataset in a worker: the backend's files, mapped as tensors without a copy."""

import mmap
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from pgkeras.model.shapes import Shape
from pgkeras.model.specs import Layout


class Rows:
    def __init__(self, layout: Layout, descriptors: Sequence[int]) -> None:
        try:
            shapes = (*layout.inputs, *layout.answers)
            columns = [_map(*column) for column in zip(descriptors, shapes, strict=True)]
        finally:
            for descriptor in descriptors:
                os.close(descriptor)
        self.layout = layout
        self.inputs = columns[: len(layout.inputs)]
        self.targets = columns[len(layout.inputs) :]
        self.count = int(columns[0].shape[0])


def tensor_specs(shapes: Sequence[Shape]) -> list[Any]:
    return [tf.TensorSpec((None, *shape), tf.float32) for shape in shapes]


def _map(descriptor: int, shape: Shape) -> Any:
    memory = mmap.mmap(descriptor, 0)
    values = np.frombuffer(memory, np.float32).reshape(-1, *shape)
    return tf.experimental.dlpack.from_dlpack(values.__dlpack__())
