"""How a worker spends its threads. TensorFlow fixes that for the life of a process."""

import re
from collections.abc import Collection
from enum import Enum

# Layers whose result for one example never depends on the others in its batch.
_ROW_BY_ROW = re.compile(
    r"(Depthwise|Separable)?Conv\dD(Transpose)?|\w*Pooling\dD|\w*Dropout(\dD)?|Random\w+"
    r"|(Cropping|UpSampling|ZeroPadding)\dD|(Leaky|P)?ReLU|ELU|Activation|Add|Concatenate|Dense"
    r"|Embedding|Flatten|InputLayer|Multiply|Normalization|Rescaling|Reshape|Resizing|Softmax"
)


class Threading(Enum):
    SHARED = b"s"  # all threads work on each operation
    SINGLE = b"1"  # for small trials, which get on sooner side by side
    LANES = b"l"  # each thread takes its part of a batch through the whole model


def threading_for(layer_kinds: Collection[str]) -> Threading:
    """Convolutions are faster in lanes, where threads seldom wait for each other."""
    convolves = any("Conv" in kind for kind in layer_kinds)
    in_lanes = convolves and all(map(_ROW_BY_ROW.fullmatch, layer_kinds))
    return Threading.LANES if in_lanes else Threading.SHARED
