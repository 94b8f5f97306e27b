"""One animal, cut from its frame for a person or an identifier to look at."""

from PIL import Image

from trapline_edge.capture.picture import Picture
from trapline_edge.geometry import upright
from trapline_edge.values import Anatomy, Box, Detection, Frame, Pixels

_MARGIN = 0.05


def census_crop(frame: Frame, animal: Detection, side: int) -> Image.Image:
    """Its census region and upright, where those are known, with detail enough for `side` pixels.

    Raises UnreadableError.
    """
    box = (animal.anatomy and animal.anatomy.region) or animal.box
    wanted = (round(side / max(box.width, 0.01)), round(side / max(box.height, 0.01)))
    return census_view(Picture(frame).decode(wanted), animal)


def census_view(pixels: Pixels, animal: Detection) -> Image.Image:
    anatomy = animal.anatomy or Anatomy()
    if anatomy.turn:
        return Image.fromarray(upright(pixels, anatomy.turn, anatomy.region))
    return cut_out(Image.fromarray(pixels), anatomy.region or animal.box)


def cut_out(image: Image.Image, box: Box) -> Image.Image:
    x, y, width, height = box
    left, top = (
        max(0, int((start - _MARGIN * length) * extent))
        for start, length, extent in ((x, width, image.width), (y, height, image.height))
    )
    right = min(image.width, int((x + (1 + _MARGIN) * width) * image.width) + 1)
    bottom = min(image.height, int((y + (1 + _MARGIN) * height) * image.height) + 1)
    return image.crop((min(left, right - 1), min(top, bottom - 1), right, bottom))
