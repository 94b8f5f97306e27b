import json

import pytest

from trapline_edge.errors import TraplineError
from trapline_edge.values import Box, Detection, Kind
from trapline_labels.coco import read_coco
from trapline_labels.scoring import ap50

LEFT, RIGHT = Box(0.1, 0.1, 0.2, 0.2), Box(0.6, 0.6, 0.2, 0.2)


def test_boxes_empties_and_unlabelled_frames(tmp_path):
    content = {
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": 200, "height": 100} for n in range(4)
        ],
        "categories": [
            {"id": 0, "name": "empty"},
            {"id": 1, "name": "fox"},
            {"id": 2, "name": "human"},
        ],
        "annotations": [
            {"image_id": 0, "category_id": 1, "bbox": [20, 10, 40, 20]},
            {"image_id": 1, "category_id": 0},
            {"image_id": 2, "category_id": 2},
        ],
    }
    (tmp_path / "labels.json").write_text(json.dumps(content), "utf-8-sig")
    fox, empty, person = read_coco(tmp_path / "labels.json")
    assert (fox.path, fox.boxes, fox.fully_boxed) == (tmp_path / "0.jpg", [LEFT], True)
    assert empty.annotations == ()
    assert (person.annotations[0].kind, person.fully_boxed) == (Kind.PERSON, False)


def test_another_kind_of_file_is_refused(tmp_path):
    (tmp_path / "labels.json").write_text('{"images": []}')
    with pytest.raises(TraplineError, match="annotations: Field required"):
        read_coco(tmp_path / "labels.json")


@pytest.mark.parametrize(
    ("found", "expected"),
    [([(LEFT, 0.9)], 1.0), ([(LEFT, 0.5), (RIGHT, 0.9)], 0.5), ([(RIGHT, 0.9)], 0.0), ([], 0.0)],
)
def test_ap50_on_worked_examples(found, expected):
    detections = [Detection(Kind.ANIMAL, confidence, box) for box, confidence in found]
    assert ap50([[LEFT], []], [detections, []]) == pytest.approx(expected)
