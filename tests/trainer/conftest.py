import numpy as np
import pytest
from PIL import Image

from trapline_export.stage import golden_picture
from trapline_station.demo.command import FRAMES

RACCOON = "0.24,0.3,0.48,0.56"


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Composed frames from six cameras. A "fox" is the demo's raccoon in red, a "deer" in blue."""
    folder, rng = tmp_path_factory.mktemp("dataset"), np.random.default_rng(0)
    empty, occupied = np.asarray(Image.open(FRAMES / "COMPOSED_01.JPG")), golden_picture()
    tints = {"fox": (1.25, 0.9, 0.75), "deer": (0.75, 0.9, 1.25), "empty": (1, 1, 1)}
    rows = ["file,species,camera,burst,red coat,x,y,width,height"]
    for number in range(72):
        species, camera = list(tints)[number % 3], f"camera{number // 12}"
        pixels = (empty if species == "empty" else occupied) * tints[species] + rng.normal(
            0, 3, (480, 640, 1)
        )
        (folder / camera).mkdir(exist_ok=True)
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(
            folder / camera / f"{number}.jpg"
        )
        coat = "unknown" if number == 0 else int(species == "fox")
        rows.append(f"{camera}/{number}.jpg,{species},{camera},{number},{coat},{RACCOON}")
    (folder / "labels.csv").write_text("\n".join(rows))
    return folder
