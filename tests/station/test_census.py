import json

import numpy as np
import pytest

from support.command import refusal, trapline
from trapline_station.census.estimators import Estimate, chapman, darroch, lincoln_petersen
from trapline_station.census.sightings import read_sightings

DAYS = ["--occasion", "2026-05-01", "--occasion", "2026-05-13"]
ROWS = [
    ("Ada", 1),
    ("Ada", 1),
    ("Bo", 1),
    ("Cy", 1),
    ("Ada", 13),
    ("Bo", 13),
    ("Di", 13),
    ("Ed", 13),
]


@pytest.fixture
def table(tmp_path):
    def table(*lines, header="individual,species,time"):
        (path := tmp_path / "sightings.csv").write_text("\n".join([header, *lines]))
        return path

    return table


def census(path, *options):
    return json.loads(trapline("census", path, *(options or DAYS), "--json"))


def clean():
    return [f"{name},lynx,2026-05-{day:02} 23:30:00+03:00" for name, day in ROWS]


def test_the_great_zebra_and_giraffe_count(data):
    days = ["--occasion", "2015-03-01", "--occasion", "2015-03-02"]
    printed = trapline("census", data / "tables/gzgc-sightings.csv", *days)
    assert "27 with no time" in printed
    assert "1,263 seen (949, 433 by occasion), 119 more than once" in printed
    assert "Lincoln-Petersen  3,453 ± 494" in printed
    assert "Lincoln-Petersen  151 ± 57 (95%: 96 to 208)" in printed


def test_worked_examples_never_fall_below_the_animals_seen():
    assert lincoln_petersen(3, 4, 2) == Estimate("Lincoln-Petersen", 6, 5, 9, 3)
    # 101 × 61 / 21 − 1, with a variance of 101 × 61 × 80 × 40 / (21² × 22) = 2,032
    assert chapman(100, 60, 20) == Estimate("Chapman", 292, 204, 381, 88)
    assert darroch([5, 5, 5], 5) == Estimate("Darroch's Mt", 5, 5, 5)
    assert darroch([949, 433], 1263).animals == pytest.approx(3453, rel=0.002)


def test_the_interval_for_many_occasions_holds_the_truth_19_times_in_20():
    rng, held = np.random.default_rng(0), []
    for _ in range(400):
        seen = rng.random((200, 4)) < (0.1, 0.3, 0.2, 0.15)
        estimate = darroch(seen.sum(axis=0).tolist(), int(seen.any(axis=1).sum()))
        held.append(estimate.low <= 200 <= estimate.high)
    assert np.mean(held) == pytest.approx(0.95, abs=0.03)


def test_a_spreadsheets_dates_give_the_same_answer(table):
    expected = census(table(*clean()))
    assert expected["populations"][0]["estimates"][0]["animals"] == 6
    assert census(table(*clean(), "```", header="```csv\nindividual,species,time")) == expected
    saved = [f"{name} ;Lynx;{day}/05/2026;23:30" for name, day in ROWS]
    assert census(table(*saved, header="\ufeffIndividual;Species;Date;Time")) == expected
    assert read_sightings(table(*saved, header="individual;species;date;time"))[0].time.hour == 23
    assert "could be day/month or month/day" in refusal(
        "census", table("Ada,lynx,01/05/2026"), *DAYS
    )


def test_flanks_are_apart_and_what_is_left_out_is_counted(table):
    rows = [f"{row},left" for row in clean()] + ["Ada,lynx,2026-05-01,Back-Right"]
    rows += ["Ada,lynx,,left", "unknown,lynx,2026-05-01,left", "Ada,lynx,2026-05-02,left"]
    found = census(table(*rows, header="individual,species,time,viewpoint"))
    left, right = found["populations"]
    assert (left["by_occasion"], right["flank"], right["estimates"]) == ([3, 4], "right", [])
    assert list(found["left_out"].values()) == [1, 1, 1]
    assert "do not add them" in found["warnings"][0]


def test_no_resighting_is_no_estimate_and_a_long_span_is_doubted(table):
    ranges = ["--occasion", "2026-01-01..2026-05-01", "--occasion", "2026-05-02..2026-05-13"]
    printed = trapline("census", table("Ada,lynx,2026-05-01", "Bo,lynx,2026-05-13"), *ranges)
    assert "no estimate, because no individual was seen on more than one occasion" in printed
    assert "span 133 days" in printed


@pytest.mark.parametrize(
    ("occasions", "cause"),
    [
        (["2026-05-01"], "two occasions or more"),
        (["2026-05-01..2026-05-13", "2026-05-13"], "overlap"),
        (["2026-05-13..2026-05-01", "2026-06-01"], "FIRST..LAST"),
        (["May", "2026-06-01"], "needs a day, a month and a year"),
        (["2025-05-01", "2025-05-02"], "run from 2026-05-01 to 2026-05-13"),
    ],
)
def test_bad_occasions_get_their_cause(table, occasions, cause):
    assert cause in refusal("census", table(*clean()), *(f"--occasion={o}" for o in occasions))


def test_files_for_mark_and_secr(table, tmp_path):
    sheet = ["camera,latitude,longitude,zone,start,end", "a,60,10,+03:00,2026-04-01,2026-06-01"]
    (places := tmp_path / "places.csv").write_text(
        "\n".join([*sheet, "b,60.01,10.02,+03:00,2026-05-13 12:00,2026-06-01"])
    )
    rows = [f"{row},{camera}" for row, camera in zip(clean(), "aaaaabbb", strict=True)]
    options = [*DAYS, "--deployments", places, "--export"]
    trapline(
        "census", table(*rows, header="individual,species,time,camera"), *options, tmp_path / "out"
    )
    written = {file.name: file.read_text().splitlines() for file in tmp_path.glob("out/1-lynx/*")}
    assert written["mark.inp"][1:4] == ["/* 2 */ 11 1;", "/* 3 */ 10 1;", "/* 4 */ 01 1;"]
    assert written["captures.txt"][1:5] == ["1 1 1 1", "1 1 2 1", "1 2 1 1", "1 2 2 2"]
    assert written["traps.txt"][1:] == ["1 0 0 1.0 1.0", "2 1112 1112 0.0 0.5"]
    assert "it has no camera" in refusal("census", table(*clean()), *options, tmp_path / "none")
    assert not (tmp_path / "none").exists()
