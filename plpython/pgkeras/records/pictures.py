"""Decodes JPEG, PNG and WebP files, with Pillow."""

import io
import warnings
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from pgkeras.errors import excerpt
from pgkeras.model.shapes import Shape
from pgkeras.model.specs import PictureFacts

MAX_PIXELS = 64_000_000
_FORMATS = ("JPEG", "PNG", "WEBP")
_ORIENTATION = 0x0112
_MOST_GREY_SPREAD = 8  # between the channels of a grey picture that was saved in colour

Image.MAX_IMAGE_PIXELS = None  # ours is checked before any pixel is read
warnings.filterwarnings("ignore", module="PIL")  # of odd metadata, which would fill the log


def decode_pictures(
    files: Sequence[bytes | None], shape: Shape
) -> tuple[np.ndarray, dict[int, str]]:
    """Each is stretched to the shape, as one row of bytes. Faults come by their places."""
    height, width, channels = shape
    pixels, faults = np.zeros((len(files), height * width * channels), np.uint8), {}
    for at, data in enumerate(files):
        try:
            if data is not None:
                picture = _upright(
                    _opened(data), max(height, width), "L" if channels == 1 else "RGB"
                )
                if picture.size != (width, height):
                    picture = picture.resize(
                        (width, height), Image.Resampling.BILINEAR, reducing_gap=3
                    )
                pixels[at] = np.frombuffer(picture.tobytes(), np.uint8)
        except Exception as error:  # Pillow's plug-ins raise many kinds
            faults[at] = _fault(error)
    return pixels, faults


def picture_facts(data: bytes) -> PictureFacts | None:
    """None if it cannot be decoded."""
    try:
        picture = _opened(data)
        kind, (width, height) = str(picture.format), picture.size
        small = _upright(picture, 64, "RGB")
        if picture.info.get("turned"):
            width, height = height, width
        spread = np.ptp(np.asarray(small.resize((32, 32))), axis=2).max()
    except Exception:
        return None
    return PictureFacts(kind.lower(), width, height, bool(spread > _MOST_GREY_SPREAD))


def _opened(data: bytes) -> Image.Image:
    picture = Image.open(io.BytesIO(data), formats=_FORMATS)
    if picture.width * picture.height > MAX_PIXELS:
        raise OverflowError(f"it has {picture.width} by {picture.height} pixels")
    return picture


def _upright(picture: Image.Image, least_side: int, mode: str) -> Image.Image:
    """A JPEG is decoded no larger than is needed. What is transparent becomes white."""
    picture.draft(mode, (2 * least_side, 2 * least_side))
    picture.load()
    if "exif" in picture.info and (turn := picture.getexif().get(_ORIENTATION, 1)) != 1:
        picture.info["turned"] = turn > 4
        picture = ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I"):  # 16 bits, which Pillow would clip
        picture = Image.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
    if picture.has_transparency_data:
        white = Image.new("RGBA", picture.size, "white")
        picture = Image.alpha_composite(white, picture.convert("RGBA"))
    return picture if picture.mode == mode else picture.convert(mode)


def _fault(error: Exception) -> str:
    if isinstance(error, UnidentifiedImageError):
        return "is no JPEG, PNG or WebP image"
    if isinstance(error, OverflowError):
        return f"is over the limit of {MAX_PIXELS} pixels ({error})"
    return f"is a damaged image ({excerpt(error)})"
