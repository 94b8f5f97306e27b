"""Picture files, decoded at no more than the scale that is asked for."""

import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import BinaryIO, cast

import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from trapline_edge.geometry import Size
from trapline_edge.values import Frame, Pixels

MAX_PIXELS = 100_000_000
MAX_BYTES = 500_000_000

_QUALITY = 90
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP")
_JPEG_START = b"\xff\xd8\xff"
_LOST_PIXELS = re.compile("premature end|bad Huffman|bad arithmetic|instead of RST", re.IGNORECASE)
_TOO_LARGE = f"larger than the limit of {MAX_PIXELS // 10**6} megapixels"


class UnreadableError(Exception):
    """One file's failure. Its message is the cause."""


@contextmanager
def reading() -> Iterator[None]:
    """Turns whatever a bad file makes a decoder raise into that file's failure."""
    try:
        yield
    except UnreadableError:
        raise
    except UnidentifiedImageError as error:
        raise UnreadableError("not a picture, or its header is damaged") from error
    except Image.DecompressionBombError as error:
        raise UnreadableError(_TOO_LARGE) from error
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"damaged or cut short ({error})"
        raise UnreadableError(cause) from error


def open_image(file: BinaryIO) -> Image.Image:
    # JPEG alone first: naming the other formats makes Pillow import every plug-in that it has.
    is_jpeg = file.read(3) == _JPEG_START
    image = Image.open(file, formats=("JPEG",) if is_jpeg else _FORMATS)
    check_size(image.size)
    return image


def check_size(size: Size) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise UnreadableError(f"{size[0]}×{size[1]} is {_TOO_LARGE}")
    if min(size) <= 0:
        raise UnreadableError("it has no pixels")


def encode_jpeg(bgr: Pixels) -> bytes:
    jpeg = simplejpeg.encode_jpeg(np.ascontiguousarray(bgr), _QUALITY, "BGR", "420", fastdct=True)
    return cast(bytes, jpeg)


def with_content(frame: Frame, jpeg: bytes) -> Frame:
    """A video can change its size on the way, so each frame states its own."""
    size = open_image(io.BytesIO(jpeg)).size
    return replace(frame, content=jpeg, size=size)


class Picture:
    """A frame's bytes, read once and decoded as often as is needed."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        with reading():
            self._data = frame.content or frame.path.read_bytes()

    def decode(self, at_least: Size) -> Pixels:
        """Upright RGB, no smaller than `at_least` unless the file is."""
        size = self.frame.size
        scale = min(1.0, max(at_least[0] / size[0], at_least[1] / size[1]))
        width, height = (math.ceil(side * scale - 1e-6) for side in size)
        turn = self.frame.orientation
        stored = (height, width) if turn >= 5 else (width, height)
        with reading():
            if self._data.startswith(_JPEG_START):
                try:
                    return _upright(_decode_jpeg(self._data, stored), turn)
                except ValueError as error:
                    # Other complaints, such as padding before a marker, come from sound cameras.
                    if _LOST_PIXELS.search(str(error)):
                        raise
            return _upright(_decode_with_pillow(self._data, stored), turn)


def _decode_jpeg(data: bytes, size: Size) -> Pixels:
    """Strictly: Pillow and OpenCV fill a hole in the data with grey, which would look empty."""
    pixels = simplejpeg.decode_jpeg(
        data, min_width=size[0], min_height=size[1], fastupsample=True, strict=True
    )
    return cast(Pixels, pixels)


def _decode_with_pillow(data: bytes, size: Size) -> Pixels:
    image = open_image(io.BytesIO(data))
    image.draft("RGB", size)
    if image.mode.startswith("I;16"):  # Pillow would clip these to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise UnreadableError("pictures with 32 bits a sample are not supported")
    return np.asarray(image.convert("RGB"))


def _upright(pixels: Pixels, orientation: int) -> Pixels:
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return np.ascontiguousarray(pixels)
