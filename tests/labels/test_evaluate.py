import json

import numpy as np
import pytest

from support.command import refusal, trapline
from support.toys import FOX, paint
from trapline_edge.pipeline.traits import ABSENT, PRESENT, UNKNOWN, vote
from trapline_edge.values import Box, Detection, Kind
from trapline_labels.abstention import choose_thresholds, choose_voters, outcome_of, problem_taxa
from trapline_labels.scoring import ap50

LEFT, RIGHT = Box(0.1, 0.1, 0.2, 0.2), Box(0.6, 0.6, 0.2, 0.2)


@pytest.mark.parametrize(
    ("found", "ignored", "expected"),
    [
        ([(LEFT, 0.9)], [], 1.0),
        ([(LEFT, 0.5), (RIGHT, 0.9)], [], 0.5),
        ([(LEFT, 0.5), (RIGHT, 0.9)], [RIGHT], 1.0),
        ([(RIGHT, 0.9)], [], 0.0),
        ([], [], 0.0),
    ],
)
def test_ap50_on_worked_examples(found, ignored, expected):
    detections = [Detection(Kind.ANIMAL, confidence, box) for box, confidence in found]
    assert ap50([[LEFT], []], [detections, []], [ignored, []]) == pytest.approx(expected)


@pytest.fixture
def scored(card, tmp_path):
    """Label, camera, burst, and a peer's category, confidence and name."""
    table = [
        ("red fox", "north", 1, ("1", 0.9, "0")),
        ("red fox", "north", 1, ("1", 0.1, None)),
        ("roe deer", "north", 2, ("1", 0.8, "1")),
        ("<b>bobcat</b>", "north", 3, ("1", 0.7, "0")),
        ("human", "south", 4, ("2", 0.6, None)),
        ("red fox", "south", 5, None),
        ("empty", "south", 6, ("1", 0.3, None)),
        ("empty", "south", 7, None),
    ]
    rows, images = ["file,species,camera,burst,x,y,w,h"], []
    for number, (label, camera, burst, found) in enumerate(table):
        paint(
            card / camera / f"{number}.jpg",
            {(1, 1): FOX},
            ground=20 if camera == "north" else (90, 140, 60),
        )
        rows.append(f"{camera}/{number}.jpg,{label},{camera},{burst},0.1,0.1,0.2,0.2")
        category, confidence, name = found or (None, None, None)
        box = {
            "category": category,
            "conf": confidence,
            "bbox": LEFT,
            "classifications": name and [[name, 0.9]],
        }
        images.append(
            {"file": f"D:\\traps\\{camera}\\{number}.jpg", "detections": [box] if found else []}
        )
    (card / "labels.csv").write_text("\n".join([*rows, "south/8.jpg,empty", "south/9.jpg,empty"]))
    results = {
        "info": {"detector": "<script>peer</script>"},
        "detection_categories": {"1": "animal", "2": "person"},
        "classification_categories": {"0": "Red Fox", "1": "deer"},
        "images": [*images, {"file": "south/8.jpg", "failure": "bad"}],
    }
    (tmp_path / "peer.json").write_text(json.dumps(results))
    return tmp_path / "peer.json", card


def test_a_peers_results_give_the_worked_figures(scored):
    figures = json.loads(trapline("evaluate", *scored, "--json"))
    assert (figures["frames"], figures["failed"], figures["unmatched"]) == (8, 1, 1)
    assert (figures["reported"], figures["silent"]) == (pytest.approx(4 / 6), 0.5)
    assert figures["auc"] == pytest.approx(9.5 / 12)
    assert figures["ap50"] == pytest.approx((61 + 20 * 0.8) / 101)
    assert (figures["people_reported"], figures["only_animals"]) == (1, 0.6)
    assert (figures["bursts"], figures["missed_bursts"], figures["false_bursts"]) == (7, 1, 1)
    assert figures["names"] == {"right": 1, "wider": 1, "wrong": 1}
    assert (
        figures["by_camera"]["north"]["reported"]
        == figures["by_light"]["night"]["reported"]
        == 0.75
    )
    assert figures["by_light"]["day"]["frames"] == 4


def test_the_report_shows_mistakes_and_keeps_text_as_text(scored, tmp_path):
    assert "Occupied reported        66.7%" in trapline(
        "evaluate", *scored, "--output", tmp_path / "r.html"
    )
    page = (tmp_path / "r.html").read_text()
    assert (page.count("data:image/jpeg"), page.count("data:image/svg")) == (4, 1)
    assert "&lt;b&gt;bobcat&lt;/b&gt; called red fox" in page
    assert "<script>" not in page


def test_results_of_other_frames_are_refused(scored):
    scored[0].write_text(scored[0].read_text().replace(".jpg", ".png"))
    assert "can be matched" in refusal("evaluate", *scored)


def test_two_votes_win_and_an_abstention_is_a_vote():
    scores = np.array([[0.9, 0.9, 0.1], [0.9, 0.5, 0.5], [0.9, 0.5, 0.1], [0.1, 0.5, 0.1]])
    assert vote(scores, [(0.3, 0.7)] * 3).tolist() == [PRESENT, UNKNOWN, UNKNOWN, ABSENT]


def test_thresholds_abstain_where_the_errors_are_and_no_more():
    scores = np.linspace(0, 1, 20, dtype=np.float32)
    truth = np.array([0] * 8 + [1, 0, 1, 0] + [1] * 8, bool)
    outcome = outcome_of(scores[:, None], [choose_thresholds(scores, truth)], truth)
    assert (outcome.accuracy, outcome.abstained) == (1, pytest.approx(0.2))


def test_the_best_three_of_five_vote():
    rng = np.random.default_rng(0)
    truth = rng.random(600) < 0.5
    noise = rng.normal(0, 1, (600, 5)) * [3, 0.5, 3, 0.5, 0.5]
    scores = 1 / (1 + np.exp(-(truth[:, None] * 2 - 1 + noise)))
    assert choose_voters(scores.astype(np.float32), truth)[0] == [1, 3, 4]


def test_a_problem_genus_goes_and_then_a_problem_family():
    records = [("Carex", "sedges", n < 2) for n in range(8)] + [("Scirpus", "sedges", False)] * 6
    records += [(genus, "grasses", n == 0) for genus in ("Poa", "Festuca") for n in range(3)]
    dropped, kept = problem_taxa(records)
    assert (dropped, kept.sum()) == (["Carex", "grasses"], 6)


def test_abstention_raises_accuracy_on_the_herbarium_scores(data):
    table = data / "tables/herbarium-scores.csv"
    traits = json.loads(trapline("evaluate", "traits", table, "--json"))
    assert len(traits) == 4
    assert all(each["accuracy"] > each["plain_accuracy"] for each in traits)
    assert all(each["abstained"] < 0.32 for each in traits)


def test_a_bad_score_is_named_by_its_line(tmp_path):
    (tmp_path / "s.csv").write_text("label;score\n" + "1;0,9\n0;0,1\n" * 10 + "1;90\n")
    assert "line 22: score must be a number from 0 to 1" in refusal(
        "evaluate", "traits", tmp_path / "s.csv"
    )
