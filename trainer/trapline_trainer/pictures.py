"""Labelled frames' pixels, decoded once."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from trapline_edge.values import Pixels


@cache
def load(path: Path) -> Pixels:
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
