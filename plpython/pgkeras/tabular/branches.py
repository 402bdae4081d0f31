"""The parts of a designed network that read an image or a text."""

import json
from collections.abc import Sequence

from pgkeras.model.specs import Trunk
from pgkeras.tabular.features import Feature
from pgkeras.tabular.graph import Graph, Tensor

AUGMENTATIONS: dict[str, tuple[str, dict[str, object]]] = {
    "flip": ("RandomFlip", {"mode": "horizontal"}),
    "shift": ("RandomTranslation", {"height_factor": 0.1, "width_factor": 0.1}),
    "rotate": ("RandomRotation", {"factor": 0.05}),
    "zoom": ("RandomZoom", {"height_factor": 0.15}),
}
_FIRST_FILTERS, _MOST_FILTERS = 24, 128
_LARGEST_FLATTENED_SIDE = 7
_STRIDED_FROM = 96
_WORD_WIDTH = 32


def seen(
    graph: Graph, name: str, feature: Feature, augment: Sequence[str], trunk: Trunk | None
) -> Tensor:
    x = graph.input(name, feature.column.shape)
    for kind in augment:
        x = graph.add(AUGMENTATIONS[kind][0], f"{name}_{kind}", x, **AUGMENTATIONS[kind][1])
    if trunk:
        x = graph.nested(json.loads(trunk.config), x)
        return graph.add(
            "GlobalAveragePooling2D" if trunk.rank == 3 else "Flatten", "base_output", x
        )
    sides, filters = feature.column.shape[:2], _FIRST_FILTERS
    for block in range(1, 10):
        stride = 2 if max(sides) >= _STRIDED_FROM else 1
        settings = {"kernel_size": 3, "strides": stride, "padding": "same", "activation": "relu"}
        x = graph.add("Conv2D", f"{name}_conv_{block}", x, filters=filters, **settings)
        x = graph.add("MaxPooling2D", f"{name}_pool_{block}", x, padding="same")
        sides = tuple(-(-side // (2 * stride)) for side in sides)
        filters = min(2 * filters, _MOST_FILTERS)
        if block > 1 and max(sides) <= _LARGEST_FLATTENED_SIDE + 1:
            break
    return graph.add(
        "Dropout", f"{name}_dropout", graph.add("Flatten", f"{name}_flat", x), rate=0.2
    )


def read(graph: Graph, name: str, feature: Feature) -> Tensor:
    """A learned vector for each word, summed with the weights of TF-IDF."""
    codes, count = graph.input(name, feature.column.shape), len(feature.categories) + 1
    rarity = graph.add(
        "Embedding", f"{name}_rarity", codes, input_dim=count, output_dim=1, trainable=False
    )
    weights = graph.add(
        "UnitNormalization", f"{name}_weights", graph.add("Flatten", f"{name}_flat", rarity)
    )
    small = {"class_name": "RandomUniform", "config": {"minval": -0.005, "maxval": 0.005}}
    sizes = {"input_dim": count, "output_dim": _WORD_WIDTH}
    vectors = graph.add("Embedding", f"{name}_words", codes, **sizes, embeddings_initializer=small)
    return graph.add("Dot", f"{name}_sum", [weights, vectors], axes=1)
