"""One small dataset, written in every format."""

import json

import pytest

from support.command import refusal, trapline
from support.toys import FOX, paint
from trapline_edge.errors import TraplineError
from trapline_labels.audit import audit
from trapline_labels.datasets import read_dataset
from trapline_labels.splits import with_splits

BOX = (0.1, 0.2, 0.25, 0.5)
IN_PIXELS = (64, 96, 160, 240)
COCO = {
    "images": [
        {"id": n, "file_name": f"{n}.jpg", "width": 640, "height": 480, "location": 7}
        for n in "abc"
    ],
    "categories": [{"id": 0, "name": "Empty"}, {"id": 1, "name": "Red_Fox"}],
    "annotations": [
        {"image_id": "a", "category_id": 1, "bbox": IN_PIXELS},
        {"image_id": "b", "category_id": 0},
    ],
}
MEGADETECTOR = {
    "detection_categories": {"1": "animal"},
    "classification_categories": {"4": "red fox"},
    "images": [
        {
            "file": "a.jpg",
            "detections": [
                {"category": "1", "conf": 0.9, "bbox": BOX, "classifications": [["4", 0.9]]}
            ],
        },
        {"file": "b.jpg", "detections": [{"category": "1", "conf": 0.02, "bbox": BOX}]},
        {"file": "c.jpg", "detections": [{"category": "1", "conf": 0.3, "bbox": BOX}]},
        {"file": "d.jpg", "failure": "unreadable"},
    ],
}
VOC = """<annotation><filename>a.jpg</filename><size><width>640</width><height>480</height></size>
<object><name>red fox</name><pose>Left</pose><interest>1</interest>
<bndbox><xmin>64</xmin><ymin>96</ymin><xmax>224</xmax><ymax>336</ymax></bndbox></object></annotation>"""
FORMATS = {
    "COCO Camera Traps": {"labels.json": "\ufeff" + json.dumps(COCO)},
    "MegaDetector JSON": {"results.json": json.dumps(MEGADETECTOR)},
    "PASCAL VOC": {"Annotations/a.xml": VOC, "Annotations/b.xml": "<annotation/>"},
    "YOLO": {"data.yaml": "names:\n  0: red fox\n", "a.txt": "0 0.225 0.45 0.25 0.5\r\n"},
    "CSV": {
        "l.csv": "File,Species,x,y,width,height\na.jpg,red fox,64,96,160,240\nb.jpg,empty\nc.jpg,\n"
    },
    "CSV from a German spreadsheet": {
        "l.csv": "\ufeffSurvey 2026;;\r\n\r\nFile Name;species;X;Y;W;H\r\n"
        "a.jpg ; Red Fox;0,1;0,2;0,25;0,5\r\n;;;\r\nb.jpg;Blank;NA\r\n"
    },
    "Camtrap DP": {
        "media.csv": "mediaID,deploymentID,timestamp,filePath\n1,d,2026-05-01T12:00:00Z,a.jpg\n"
        "2,d,2026-05-01T13:00:00Z,b.jpg\n3,d,2026-05-01T14:00:00Z,c.jpg\n",
        "observations.csv": "deploymentID,mediaID,eventStart,eventEnd,observationLevel,"
        "observationType,"
        "scientificName,bboxX,bboxY,bboxWidth,bboxHeight\n"
        "d,1,,,media,animal,red fox,0.1,0.2,0.25,0.5\n"
        "d,,2026-05-01T13:00:00Z,2026-05-01T13:00:09Z,event,blank\nd,3,,,media,unclassified\n",
    },
}


@pytest.fixture
def write(card):
    def write(files):
        for name in "ab":
            paint(card / f"{name}.jpg", {(ord(name) % 9, 1): FOX})
        for name, text in files.items():
            (card / name).parent.mkdir(exist_ok=True)
            (card / name).write_text(text, "utf-8", newline="")
        return card

    return write


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_frames(write, card, name):
    dataset = read_dataset(write(FORMATS[name]))
    fox, empty = dataset.frames
    assert name.startswith(dataset.format)
    assert (fox.path, empty.path, empty.annotations) == (card / "a.jpg", card / "b.jpg", ())
    assert [(each.category, each.box) for each in fox.annotations] == [
        ("red fox", pytest.approx(BOX))
    ]
    assert fox.model_labelled == (name == "MegaDetector JSON")


def test_voc_keeps_viewpoint_and_interest(write):
    [fox] = read_dataset(write(FORMATS["PASCAL VOC"])).frames[0].annotations
    assert (fox.viewpoint, fox.of_interest) == ("left", True)


def test_a_folder_per_class(card):
    for name in ["train/Red_Fox/north/1.jpg", "train/empty/2.jpg", "valid/human/3.jpg"]:
        paint(card / name, {})
    found = [
        ([a.category for a in f.annotations], f.split, f.camera) for f in read_dataset(card).frames
    ]
    assert found == [([], "train", None), (["red fox"], "train", "north"), (["human"], "val", None)]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"l.json": "{"}, "not valid JSON"),
        ({"l.json": '{"images": []}'}, "it has no annotations"),
        ({"l.json": json.dumps(COCO | {"categories": []})}, "category 1 is used but not defined"),
        ({"l.csv": "photo,species\na.jpg,fox\n"}, "no column called file"),
        ({"l.csv": "file,art\na.jpg,fox\n"}, "nothing in a column called species"),
        ({"l.csv": "file,species,x,y,w,h\na.jpg,fox,1,2,wide,4\n"}, "line 2: width is 'wide'"),
        ({"l.csv": "file,species\na.jpg,fox,deer\n"}, "line 2 has more cells"),
        ({"classes.txt": "fox", "a.txt": "3 0.5 0.5 0.1 0.1"}, "line 1 has class 3"),
        ({"a.xml": "<annotation>"}, "a.xml is not PASCAL VOC"),
        ({"a.csv": "", "b.json": ""}, "name one"),
        ({}, "no labelled frames"),
    ],
)
def test_a_bad_dataset_is_refused_by_its_cause(write, files, cause):
    with pytest.raises(TraplineError, match=cause):
        read_dataset(write(files))


def test_the_report_names_counts_missing_files_bad_boxes_and_leaks(write, card):
    rows = ["a.jpg,fox,north,train,0.9,0.1,0.5,0.2", "a.jpg,deer,north,train,0.1,0.1,0,0.2"]
    rows += ["b.jpg,fox,north,val", "twin.jpg,fox,south,val", "lost.jpg,fox,south,val"]
    write({"l.csv": "\n".join(["file,species,camera,split,x,y,w,h", *rows])})
    (card / "twin.jpg").write_bytes((card / "a.jpg").read_bytes())
    printed = trapline("dataset", card)
    assert [line.split() for line in printed.splitlines()[3:5]] == [
        ["deer", "1", "0"],
        ["fox", "1", "2"],
    ]
    for finding in (
        "lost.jpg: No such file",
        "runs off the frame",
        "has no area",
        "camera north",
        "picture twin.jpg",
    ):
        assert finding in printed
    assert "there is no dataset" in refusal("dataset", card / "nowhere")


@pytest.mark.parametrize("cameras", [1, 6])
def test_a_split_keeps_cameras_or_else_bursts_on_one_side(card, cameras):
    for number in range(60):
        burst = number // 3  # its frames land in different classes' folders
        folder = card / ("fox" if number % 3 else "empty") / f"camera{burst % cameras}"
        paint(folder / f"{number}.jpg", {(number % 20, 1): FOX}, 600 * burst + number % 3, scale=1)
    frames = with_splits(audit(read_dataset(card).frames))
    group = (lambda f: f.camera) if cameras > 1 else (lambda f: int(f.path.stem) // 3)
    training, held_out = (
        {group(f) for f in frames if f.split == side} for side in ("train", "val")
    )
    assert training.isdisjoint(held_out)
    assert 12 <= sum(frame.split == "val" for frame in frames) <= 21


def test_spellings_of_one_name_are_one_class(write):
    rows = "file,species\na.jpg,P\u00e9cari_\u00e0-collier\n"
    rows += "b.jpg,pe\u0301cari\u00a0a\u0300  collier\u200b"
    frames = read_dataset(write({"l.csv": rows})).frames
    assert {frame.annotations[0].category for frame in frames} == {"pécari à collier"}
