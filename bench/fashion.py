"""Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research; MIT), from Debian's package."""

import gzip
import math
import os
import sys
from pathlib import Path

import numpy as np

FOLDER = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def load(part, shape):
    """Images of "train" or "t10k" in the given shape, which takes the middle pixels if smaller."""
    if not FOLDER.is_dir():
        sys.exit("Install Debian's dataset-fashion-mnist, or name its folder in FASHION_MNIST.")
    images = _read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    size = math.prod(shape)
    start = (784 - size) // 2
    return images[:, start : start + size].reshape(-1, *shape), _read(
        f"{part}-labels-idx1-ubyte.gz", 8
    )


def _read(name, header_bytes):
    return np.frombuffer(
        gzip.decompress((FOLDER / name).read_bytes()), np.uint8, offset=header_bytes
    )
