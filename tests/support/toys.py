"""A bundle of tiny real ONNX graphs that read colours, and frames painted for it.

A frame is a grid of cells. A red cell is an animal, a green one a person, a blue one a vehicle.
Green mixed into the red makes a fox a deer, and half as much leaves the labeler unsure.
"""

from datetime import datetime, timedelta

import numpy as np
from onnx import numpy_helper, parser
from PIL import ExifTags, Image

from trapline_edge.bundle.manifest import LabelerFacts, LocalizerFacts, WicFacts
from trapline_edge.taxonomy import Taxon
from trapline_export.writer import StageDraft, write_bundle

COLUMNS, ROWS, CELL = 20, 15, 8
SIZE = (COLUMNS * CELL, ROWS * CELL)
FOX, UNSURE, DEER = (250, 0, 0), (250, 50, 0), (250, 100, 0)
PERSON, VEHICLE = (0, 250, 0), (0, 0, 250)
DIM_FOX = (140, 0, 0)
"""Over the localizer's cut, under the gate's."""
TAXA = (
    Taxon(name="animal", rank="kingdom"),
    Taxon(name="mammal", scientific_name="Mammalia", rank="class", parent=0),
    Taxon(name="red fox", scientific_name="Vulpes vulpes", rank="species", parent=1),
    Taxon(name="deer", scientific_name="Cervidae", rank="family", parent=1),
)
NOON = datetime(2026, 5, 1, 12)
HEADER = '<ir_version: 8, opset_import: ["" : 17]>'
UNIT = """
    wide = Cast <to = 1> (image)
    planes = Transpose <perm = [0, 3, 1, 2]> (wide)
    full = Constant <value_float = 255.0> ()
    unit = Div (planes, full)
"""


def graph(text, **weights):
    model = parser.parse_model(HEADER + text)
    for name, values in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
    return model


def wic():
    return graph(
        f"""wic (uint8[1, {SIZE[1]}, {SIZE[0]}, 3] image) => (float[1, 3] scores) {{ {UNIT}
        cells = AveragePool <kernel_shape = [{CELL}, {CELL}], strides = [{CELL}, {CELL}]> (unit)
        scores = ReduceMax <axes = [2, 3], keepdims = 0> (cells) }}"""
    )


def localizer():
    cells = [(x, y, x + 1, y + 1) for y in range(ROWS) for x in range(COLUMNS)]
    return graph(
        f"""localizer (uint8[1, {SIZE[1]}, {SIZE[0]}, 3] image)
        => (float[1, {len(cells)}, 4] boxes, float[1, {len(cells)}, 3] scores) {{ {UNIT}
        cells = AveragePool <kernel_shape = [{CELL}, {CELL}], strides = [{CELL}, {CELL}]> (unit)
        flat = Reshape (cells, shape)
        scores = Transpose <perm = [0, 2, 1]> (flat)
        boxes = Identity (grid) }}""",
        shape=np.array([1, 3, -1]),
        grid=np.array([cells], np.float32) * CELL,
    )


def labeler():
    return graph(
        f"""labeler (uint8[n, 32, 32, 3] image) => (float[n, 2] scores) {{ {UNIT}
        mean = ReduceMean <axes = [2, 3], keepdims = 0> (unit)
        logits = MatMul (mean, weights)
        scores = Softmax (logits) }}""",
        weights=np.array([[0, -4], [0, 20], [0, 0]], np.float32),
    )


def drafts():
    common = {"architecture": "toy", "licence": "Apache-2.0"}
    facts = {
        "wic": WicFacts(input_sizes=(SIZE,), threshold=0.7, **common),
        "localizer": LocalizerFacts(input_sizes=(SIZE,), threshold=0.45, fit="letterbox", **common),
        "labeler": LabelerFacts(
            input_sizes=((32, 32),), threshold=0.8, classes=(2, 3), margin=0, **common
        ),
    }
    models = {"wic": wic(), "localizer": localizer(), "labeler": labeler()}
    golden = picture({(3, 3): FOX}, scale=1)
    return {
        name: StageDraft(
            facts[name],
            {"master": (model, "fp32"), "cpu": (model, "fp32")},
            np.asarray(golden.resize(facts[name].input_sizes[0])),
        )
        for name, model in models.items()
    }


def make_bundle(folder, stages=("wic", "localizer", "labeler"), taxa=TAXA):
    chosen = {name: draft for name, draft in drafts().items() if name in stages}
    return write_bundle(folder, "toy", chosen, taxa, "A toy.\n")


def picture(cells, scale=4, ground=20):
    grid = np.full((ROWS, COLUMNS, 3), ground, np.uint8)
    for (column, row), colour in cells.items():
        grid[row, column] = colour
    return Image.fromarray(grid).resize((SIZE[0] * scale, SIZE[1] * scale), Image.NEAREST)


def paint(path, cells, second=None, **look):
    """A JPEG frame, taken `second` seconds after noon, or with no time."""
    exif = Image.Exif()
    if second is not None:
        time = NOON + timedelta(seconds=second)
        exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: f"{time:%Y:%m:%d %H:%M:%S}"}
    path.parent.mkdir(parents=True, exist_ok=True)
    picture(cells, **look).save(path, "JPEG", quality=95, subsampling=0, exif=exif)
    return path


def paint_visits(folder, count, first=0):
    """Bursts of two frames, ten minutes apart, each with one fox."""
    for visit in range(first, first + count):
        for frame in range(2):
            cells = {(visit % 18 + frame, 5): FOX}
            paint(folder / f"IMG_{2 * visit + frame:04}.JPG", cells, 600 * visit + frame)
    return folder
