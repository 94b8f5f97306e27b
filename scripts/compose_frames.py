"""Composes the demo's frames and the self-test's picture from public-domain photographs.

The raccoon left SciPy's wheels after 1.11, so run this with:
    pip install scikit-image "scipy==1.11.*" && python scripts/compose_frames.py
"""

import bz2
from datetime import datetime, timedelta
from importlib.metadata import distribution
from pathlib import Path

from PIL import ExifTags, Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps

ROOT = Path(__file__).parent.parent
FRAMES = ROOT / "station/trapline_station/demo/frames"
GOLDEN = ROOT / "export/trapline_export/golden.jpg"
SIZE = (640, 480)

# Rough outlines, in hundredths of each photograph.
RACCOON = [(22, 34), (31, 12), (42, 9), (49, 17), (66, 17), (76, 12), (85, 22), (82, 45)]
RACCOON += [(84, 66), (72, 86), (55, 97), (25, 97), (10, 80), (9, 55)]
ASTRONAUT = [(32, 12), (37, 4), (49, 3), (56, 12), (55, 28), (52, 37), (60, 45), (68, 52)]
ASTRONAUT += [(72, 70), (58, 78), (56, 100), (8, 100), (2, 70), (8, 50), (29, 42), (33, 30)]


def package_file(package: str, name: str) -> Path:
    return Path(str(distribution(package).locate_file(name)))


def photograph(name: str) -> Image.Image:
    return Image.open(package_file("scikit-image", f"skimage/data/{name}.png"))


def raccoon() -> Image.Image:
    pixels = bz2.decompress(package_file("scipy", "scipy/misc/face.dat").read_bytes())
    return Image.frombytes("RGB", (1024, 768), pixels)


def clearing() -> Image.Image:
    grass = ImageOps.colorize(photograph("grass"), "#16240f", "#9db56a").resize(SIZE)
    gravel = ImageOps.colorize(photograph("gravel"), "#3a3226", "#b9a98c").resize((640, 200))
    track = Image.linear_gradient("L").resize(gravel.size).point(lambda level: min(255, level * 3))
    grass.paste(gravel, (0, 280), track)
    return grass.filter(ImageFilter.GaussianBlur(1.2))


def with_visitor(
    visitor: Image.Image, outline: list[tuple[int, int]], height: int, at: tuple[int, int]
) -> Image.Image:
    visitor = ImageOps.contain(visitor, (SIZE[0], height))
    mask = Image.new("L", visitor.size)
    points = [(x * visitor.width / 100, y * visitor.height / 100) for x, y in outline]
    ImageDraw.Draw(mask).polygon(points, fill=255)
    scene = clearing()
    scene.paste(visitor, at, mask.filter(ImageFilter.GaussianBlur(3)))
    return scene


def at_night(scene: Image.Image) -> Image.Image:
    return ImageEnhance.Brightness(scene.convert("L")).enhance(0.7).convert("RGB")


def main() -> None:
    bursts = {
        datetime(2026, 5, 1, 9, 12): [clearing()] * 2,
        datetime(2026, 5, 1, 14, 40): [
            with_visitor(photograph("astronaut"), ASTRONAUT, 400, (x, 80)) for x in (120, 200)
        ],
        datetime(2026, 5, 1, 22, 5): [at_night(clearing())],
        datetime(2026, 5, 2, 3, 27): [
            at_night(with_visitor(raccoon(), RACCOON, 230, (x, 200))) for x in (60, 150, 250)
        ],
    }
    FRAMES.mkdir(exist_ok=True)
    frames = [
        (start + timedelta(seconds=second), frame)
        for start, burst in bursts.items()
        for second, frame in enumerate(burst)
    ]
    for number, (time, frame) in enumerate(frames, start=1):
        exif = Image.Exif()
        exif[ExifTags.Base.ImageDescription] = "Composed for the Trapline demo; not a trap frame"
        original = {ExifTags.Base.DateTimeOriginal: f"{time:%Y:%m:%d %H:%M:%S}"}
        exif[ExifTags.IFD.Exif] = original
        frame.save(FRAMES / f"COMPOSED_{number:02}.JPG", quality=70, exif=exif)
    with_visitor(raccoon(), RACCOON, 300, (120, 120)).save(GOLDEN, quality=70)


if __name__ == "__main__":
    main()
