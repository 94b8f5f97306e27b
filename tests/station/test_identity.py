"""Rankers, the verifier, `trapline identify` and `trapline evaluate identity`."""

import csv
import json
import random
from collections import defaultdict

import cv2
import numpy as np
import pytest
from PIL import Image

from support.coats import as_jpeg, enrolled, individuals, paint_coats, photo, spots, subject
from support.command import refusal, trapline
from trapline_edge.embeddings import Embedding
from trapline_labels.datasets import read_dataset
from trapline_station.identity import rankers
from trapline_station.identity.evaluation import pair_scores
from trapline_station.identity.evidence import Crowd, Evidence, Measures
from trapline_station.identity.marks import find_marks
from trapline_station.identity.matching import match
from trapline_station.identity.overlaying import Overlay
from trapline_station.identity.subjects import Subject, Tags
from trapline_station.identity.verifier import Verifier


def identify(folder, *options):
    said = trapline("identify", folder, "--output", output := folder.parent / "who.csv", *options)
    return said, list(csv.DictReader(output.read_text("utf-8").splitlines()))


def test_each_animal_is_enrolled_once():
    order = [1, 2, 1, 3, 2, 4, 1, 5, 6, 3]
    assert individuals([subject(photo(who, view)) for view, who in enumerate(order)]) == order


def test_an_overlay_tells_a_bent_coat_from_one_that_is_only_much_like_it():
    def stripes(forks):
        y, x = np.indices((230, 330))
        phase = x / 3 + sum(way * np.arctan2(y - at, x - across) for across, at, way in forks)
        return np.dstack([np.where(np.sin(phase) > 0, 210, 40).astype(np.uint8)] * 3)

    forks = [(70 + 38 * n, 70 + 45 * (n % 3), (-1) ** n) for n in range(6)]
    coat, alike = stripes(forks), stripes([(x, y + 16 * way, way) for x, y, way in forks])
    y, x = np.indices(coat.shape[:2], np.float32)
    bent = cv2.remap(coat, x + 6 * np.sin(y / 50), y + 8 * np.sin(x / 70), cv2.INTER_LINEAR)
    ours = find_marks(coat)
    same, other = (
        Overlay(ours).fit(theirs, match(ours, ours.poses(), theirs))
        for theirs in map(find_marks, (bent, alike))
    )
    assert same > other + 0.1


@pytest.mark.parametrize("size", [(1, 1), (2000, 3), (3, 2000), (900, 40)])
def test_a_crop_of_any_shape_can_be_overlaid(size):
    marks = find_marks(np.dstack([spots(1, size).astype(np.uint8) * 200] * 3))
    fit = Overlay(marks).fit(marks, match(marks, marks.poses(), marks))
    assert fit is None or np.isfinite(fit)


def test_the_same_scenery_is_not_the_same_animal():
    assert individuals([subject(photo(who, ground=1)) for who in (1, 2, 3)]) == [1, 2, 3]
    assert individuals([subject(photo(1, view, ground=1)) for view in (0, 0, 1)]) == [1, 1, 1]


def test_scenery_that_matches_only_at_the_rim_is_not_the_same_animal():
    """Turned a little, as by a camera that was knocked, so it is not plainly the same ground."""
    turn = cv2.getRotationMatrix2D((165, 115), 3, 1)
    knocked = cv2.warpAffine(photo(2, ground=1), turn, (330, 230))
    assert individuals([subject(photo(1, ground=1)), subject(knocked)]) == [1, 2]


def test_a_mask_keeps_another_animal_from_matching():
    scenes = [np.hstack([photo(9, who)[:, 60:270], photo(who)[:, 60:270]]) for who in (1, 2)]
    assert individuals([subject(each) for each in scenes]) == [1, 1]
    assert individuals([subject(each, np.uint8([[0] * 9 + [1] * 7])) for each in scenes]) == [1, 2]


@pytest.mark.parametrize(
    ("first", "second", "together"),
    [
        ({"flank": "left"}, {"flank": "right"}, False),
        ({"species": "leopard"}, {"species": "jaguar"}, False),
        ({"species": "leopard", "flank": "left"}, {}, True),
        ({"flank": "left"}, {"flank": "right", "guessed": True}, True),
        ({"track": "mother"}, {"track": "foal", "beside": ("mother",)}, False),
        ({"track": "mother", "beside": ("foal",)}, {"track": "foal"}, False),
    ],
)
def test_what_is_known_outweighs_the_marks(first, second, together):
    found = individuals([subject(photo(1, 0), **first), subject(photo(1, 1), **second)])
    assert found == [1, 1 if together else 2]


def test_a_track_is_one_animal_and_joins_its_flanks():
    left, right = ({"flank": side} for side in ("left", "right"))
    views = [subject(photo(1), **left), subject(photo(2), **right)]
    views += [subject(photo(1, 1), track="t", **left), subject(photo(2, 1), track="t", **right)]
    assert individuals(views) == [1, 1, 1, 1]


def test_embeddings_match_only_within_their_own_embedder():
    rng = np.random.default_rng(0)
    coats = rng.normal(size=(8, 64))

    def embedded(who, space=1, threshold=0.6):
        packed = Embedding(space, threshold, coats[who] + rng.normal(0, 0.3, 64)).packed()
        return Subject(Tags(), embedding=Embedding.unpacked(packed))

    order = [1, 2, 3, 1, 4, 5, 2, 6, 5]
    assert individuals([*map(embedded, order), embedded(1, space=2)]) == [*order, 7]
    assert embedded(1, threshold=1).flaw == "its embedder has no threshold"


def test_a_plain_coat_is_not_enrolled_on_the_strength_of_its_scenery():
    spotted = photo(1, ground=1)
    plain = cv2.ellipse(spotted.copy(), (165, 108), (130, 85), 0, 0, 360, (120, 120, 120), -1)
    assert [subject(each).flaw for each in (spotted, plain)] == [None, "too little pattern"]


def test_the_large_index_finds_what_the_exact_one_does(monkeypatch):
    monkeypatch.setattr(rankers, "_EXACT_UP_TO", 2000)
    catalogue = enrolled([subject(photo(who)) for who in range(1, 21)])
    assert [catalogue.rank(subject(photo(who, 1)))[0][0] for who in (2, 19)] == [2, 19]


def test_marks_that_find_few_neighbours_do_not_outvote_those_that_match(data, monkeypatch):
    monkeypatch.setattr(rankers, "_EXACT_UP_TO", 4000)
    monkeypatch.setattr(rankers, "_CELLS", 256)
    zebras = defaultdict(list)
    for frame in read_dataset(data / "zebra").frames:
        zebras[frame.annotations[0].individual].append(frame.path)
    ranker, queries = rankers.LocalRanker(), {}
    for who, paths in enumerate(zebras.values(), 1):
        first, queries[who] = (subject(np.asarray(Image.open(path))) for path in paths[:2])
        ranker.add(who, first)
    right = [
        ranker.rank(query, lambda view: max(view, 0))[0] == who for who, query in queries.items()
    ]
    assert np.mean(right) >= 0.85


def test_a_forest_learns_what_the_rule_cannot_and_holds_its_false_positives():
    rng = np.random.default_rng(0)

    def pairs(count):
        """All doubtful by their scores. Only the spread of their marks tells."""
        for same in rng.random(count) < 0.5:
            spread, score = rng.normal(0.3 if same else 0.15, 0.035), rng.uniform(1.1, 1.6)
            yield Evidence(Measures(score, 20, spread), Crowd()), "same" if same else "different"

    evidence, truth = zip(*pairs(4000), strict=True)
    assert not Verifier(list(pairs(40))).has_learned
    assert {each.verdict for each in Verifier().judge(evidence)} == {None}
    said = np.array([each.verdict for each in Verifier(list(pairs(600))).judge(evidence)])
    for verdict in ("same", "different"):
        assert np.mean(said[np.equal(truth, verdict)] == verdict) > 0.8
        assert np.mean(said[np.not_equal(truth, verdict)] == verdict) < 0.025


def test_a_folder_goes_to_a_census_and_bad_crops_are_not_animals(card):
    for number, (who, day) in enumerate(
        [(1, 1), (2, 1), (3, 1), (1, 2), (2, 2), (4, 2), (5, None)]
    ):
        (card / f"{number}.jpg").write_bytes(as_jpeg(photo(who, number), day))
    blurred = Image.fromarray(photo(6)).resize((8, 6)).resize((330, 230), Image.BICUBIC)
    blurred.save(card / "=blurred.jpg")
    Image.new("RGB", (300, 210), "grey").save(card / "plain.png")
    Image.fromarray(photo(7)).resize((1, 40)).save(card / "thin.png")
    (card / "torn.jpg").write_bytes(as_jpeg(photo(8))[:3000])
    said, rows = identify(card, "--species", "Leopard", "--flank", "left")
    assert "5 individuals in 11 crops" in said
    assert [row["individual"][-1:] for row in rows] == [*"1231245", "", "", "", ""]
    assert [(row["file"], row["note"][:9]) for row in rows[7:]] == [
        ("'=blurred.jpg", "too littl"),
        ("plain.png", "too littl"),
        ("thin.png", "too small"),
        ("torn.jpg", "damaged o"),
    ]
    days = ["--occasion", "2026-05-01", "--occasion", "2026-05-02"]
    [found] = json.loads(trapline("census", card.parent / "who.csv", *days, "--json"))[
        "populations"
    ]
    assert (found["species"], found["flank"], found["resighted"]) == ("leopard", "left", 2)


def test_frames_have_their_animals_found_and_two_side_by_side_are_two(card, toy_bundle):
    for number, columns in enumerate([(2, 9), (2, 9), ()]):
        twins = dict.fromkeys(columns, photo(1, number))
        paint_coats(card / f"{number}.jpg", twins, 600 * number)
    _, rows = identify(card, "--bundle", toy_bundle)
    assert [sorted(r["individual"] for r in rows if r["file"] == f"{n}.jpg") for n in range(3)] == [
        *[["ID-0001", "ID-0002"]] * 2,
        [""],
    ]
    assert (rows[0]["species"], rows[-1]["note"]) == ("red fox", "no animal was found")


def test_bad_requests_are_refused(card, tmp_path):
    assert "no pictures" in refusal("identify", card, "--output", tmp_path / "who.csv")
    assert "no folder" in refusal("identify", card / "none", "--output", tmp_path / "who.csv")
    assert ".csv" in refusal("identify", card, "--output", tmp_path / "who.jpg")
    assert not list(tmp_path.glob("who*"))


def test_evaluation_reports_verification_and_both_sets(card):
    images = [{"id": n, "file_name": f"{n}.jpg", "width": 330, "height": 230} for n in range(12)]
    notes = [{"image_id": n, "category_id": 1, "individual": n // 2} for n in range(12)]
    for number in range(12):
        (card / f"{number}.jpg").write_bytes(as_jpeg(photo(number // 2, number)))
    content = {"images": images, "annotations": notes, "categories": [{"id": 1, "name": "leopard"}]}
    (card / "labels.json").write_text(json.dumps(content))
    found = json.loads(trapline("evaluate", "identity", card, "--rounds", 1, "--json"))
    assert round(found["verification"]["AUC"], 6) == found["closed set"]["top-1, fused"] == 1
    assert found["open set"]["strangers taken as new"] == found["curation"]["pair F1"] == 1


def test_real_zebras(data, card):
    frames = read_dataset(data / "zebra").frames[:60]
    random.Random(0).shuffle(frames)
    for number, frame in enumerate(frames):
        (card / f"{number}.jpg").write_bytes(frame.path.read_bytes())
    _, rows = identify(card)
    truth = [frame.annotations[0].individual for frame in frames]
    assert pair_scores(truth, [row["individual"] for row in rows])["pair F1"] >= 0.95
    assert {row["flank"] for row in rows} == {"left"}
