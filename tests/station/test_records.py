"""Deployments, clocks, reviews, cards and backups."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from support.brokers import eventually
from support.command import refusal, trapline
from support.stations import Base, Sender
from support.toys import DEER, paint, paint_visits
from trapline_edge.errors import TraplineError
from trapline_station.database.tables import metadata
from trapline_station.records.deployment_forms import read_sheet

CLEAN = """camera,place,latitude,longitude,zone,start,end
ridge,Crête nord,-1.28637,36.81723,Africa/Nairobi,2026-05-01,2026-05-20
ford,Ford,-1.3,36.9,Africa/Nairobi,2026-05-02 14:30,
"""


def deployments(text):
    return [each for _, each in read_sheet(text, "sites.csv", None)]


def test_a_deployment_runs_through_its_last_day():
    ridge, ford = deployments(CLEAN)
    span = [
        datetime.fromtimestamp(each, timezone.utc).isoformat() for each in (ridge.start, ridge.end)
    ]
    assert span == ["2026-04-30T21:00:00+00:00", "2026-05-20T21:00:00+00:00"]
    assert (ridge.place, ridge.latitude, ford.end) == ("Crête nord", -1.28637, None)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("36.9", "3.69E+01"),
        "Sites 2026\n\n" + CLEAN.replace(",", "\t").replace("\n", "\r\n\r\n"),
        CLEAN.replace("2026-05-01,2026-05-20", "01/05/2026,20/05/2026").replace(
            "2026-05-02", "2/5/26"
        ),
        CLEAN.replace("2026-05-01,2026-05-20", "5/1/2026,5/20/2026").replace(
            "2026-05-02 14:30", "5/2/2026 2:30 PM"
        ),
        CLEAN.replace("2026-05-01,2026-05-20", "1 May 2026,46162"),
        CLEAN.replace("-1.3,36.9", "1°18' S,36.9E").replace("-1.28", "−1.28"),
        CLEAN.replace("camera,place", "cameraID,Location Name").replace(
            "start,end", "Start_Date,End Date"
        ),
    ],
)
def test_a_sheet_as_people_save_it_gives_the_clean_ones_deployments(text):
    assert deployments(text) == deployments(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("-1.3,", "-91,", "line 3: the latitude '-91' is not a number of degrees from -90 to 90"),
        ("36.9", "", "line 3: it has no longitude"),
        ("2026-05-02", "02/05/2026", "line 3: the start '02/05/2026 14:30' could be day/month"),
        ("2026-05-02 14:30", "May 2026", "line 3: the start 'May 2026' needs a day"),
        ("2026-05-20", "2026-04-20", "line 2: it ends before it starts"),
        ("Africa/Nairobi,2026-05-02", "EAT,2026-05-02", "line 3: 'EAT' is not a zone"),
        ("ford,", "the ford,", "line 3: 'the ford' must be 1 to 64 letters"),
        ("-1.3,36.9", "-1,3,36,9", "line 3 has more cells than the header"),
    ],
)
def test_a_bad_sheet_gets_its_row_and_cause(old, new, cause):
    with pytest.raises(TraplineError) as refused:
        deployments(CLEAN.replace(old, new))
    assert f"sites.csv, {cause}" in str(refused.value)


def test_a_sheet_is_imported_whole_or_not_at_all_and_only_once(base, tmp_path):
    def upload(text):
        return base.http.post("/api/deployments/import", content=text.encode("utf-8-sig")).json()

    overlapping = CLEAN + "ridge,Other,1,1,UTC,2026-05-10,\n"
    assert "line 2 overlaps the file, line 4" in upload(overlapping)["detail"]
    assert base.get("deployments") == []
    assert upload(CLEAN) == {"changed": 2}
    (sheet := tmp_path / "sites.csv").write_text(CLEAN.replace("Ford", "Lower ford"))
    printed = trapline("station", "deployments", sheet, *base.options)
    assert printed == "2 deployments, 1 of them new or changed.\n"
    assert [each["place"] for each in base.get("deployments")] == ["Lower ford", "Crête nord"]


def test_events_follow_their_deployments(base, ridge):
    def placed():
        return [(event["place"], event["time"]) for event in base.events()][::-1]

    ridge.send(minutes=0)
    ridge.send(start=datetime(2026, 6, 1, 9, tzinfo=timezone.utc))
    ridge.receipt()
    base.deploy(end="2026-05-20")
    base.deploy(place="Ford", start="2026-05-21", zone="Europe/Paris")
    assert placed() == [
        ("North ridge", "2026-05-01T12:00:00+03:00"),
        ("Ford", "2026-06-01T11:00:00+02:00"),
    ]
    first, second = base.get("deployments")
    form = {"camera": "ridge", "latitude": 1, "longitude": 1, "zone": "UTC", "start": "2026-06-02"}
    base.post(f"deployments/{second['id']}", "PUT", **form)
    base.post(f"deployments/{first['id']}", "DELETE")
    assert placed() == [(None, "2026-05-01T12:00:00"), (None, "2026-06-01T09:00:00Z")]


def test_a_clock_correction_is_reversible(base, ridge):
    base.deploy()
    ridge.send()
    ridge.send(start=datetime(2000, 1, 1, 0, 10), trusted=False)
    ridge.receipt()
    before = base.events()
    assert (before[0]["badly_timed"], before[0]["place"]) == (True, "North ridge")
    wrong = {"showed": "2000-01-01T01:00", "really": "2026-05-09T08:00", "last": "2001-01-01T00:00"}
    correction = base.post("cameras/ridge/corrections", **wrong, first="")
    ridge.send(start=datetime(2000, 1, 2), trusted=False)
    ridge.receipt()
    assert [(each["time"][:16], each["badly_timed"]) for each in base.events()] == [
        ("2026-05-10T07:00", False),
        ("2026-05-09T07:10", False),
        ("2026-05-01T12:00", False),
    ]
    assert base.events()[1]["camera_time"] == "2000-01-01T00:10:00"
    base.post(f"corrections/{correction['id']}", "DELETE")
    assert base.events()[1:] == before
    assert base.get("cameras/ridge/corrections")[0]["undone"]


def test_a_review_never_overwrites_the_models_answer(base, ridge):
    path = f"events/{ridge.send()}"
    ridge.receipt()
    before = base.get(path)
    seen = [{"species": " Meles_meles", "count": 2, "viewpoint": "left"}, {"species": "Human"}]
    base.post(f"{path}/reviews", verdict="keep", sightings=seen)
    after = base.get(path)
    assert [(o["kind"], o["species"], o["count"], o["viewpoint"]) for o in after["observed"]] == [
        ("animal", "badger", 2, "left"),
        ("person", None, 1, None),
    ]
    assert after["model"] == before["model"]
    base.post(f"{path}/reviews", verdict="discard")
    assert base.get(path)["observed"][0]["kind"] == "blank"
    base.post(f"{path}/reviews", verdict="withdraw")
    assert base.get(path) == before
    assert len(base.get(f"{path}/reviews")) == 3
    wrong = base.http.post(f"/api/{path}/reviews", json={"verdict": "keep", "pictures": [99]})
    assert "not this event's" in wrong.json()["detail"]


def test_the_feed_filters_and_pages(base, ridge, spy):
    fox, late, person, badger = (
        ridge.send(what, minutes)
        for what, minutes in [("red fox", 0), ("red fox", 3000), ("person", 1500), ("badger", None)]
    )
    ridge.receipt()
    (ford := Sender(spy, "ford")).send()
    ford.receipt()
    base.post(f"events/{late}/reviews", verdict="keep")
    base.post(f"events/{badger}/reviews", verdict="discard")
    assert base.ids(camera="ridge") == [badger, person, late, fox]
    assert base.ids(camera="ridge", species="Red Fox", kind="") == [late, fox]
    assert base.ids(kind="person") == [person]
    assert base.ids(first_day="2026-05-02") == [late, person]
    assert base.ids(first_day="2026-05-02", last_day="2026-05-02") == [person]
    by_review = [base.ids(camera="ridge", review=r) for r in ("kept", "discarded", "unreviewed")]
    assert by_review == [[late], [badger], [person, fox]]
    assert base.ids(species="' OR 1=1 --") == []
    for query in ({}, {"last_day": "2026-06-01"}):
        paged, cursor = [], ""
        while cursor is not None:
            page = base.get("events", limit=2, before=cursor, **query)
            paged, cursor = paged + [each["event_id"] for each in page["events"]], page["next"]
        assert paged == base.ids(**query)


@pytest.mark.parametrize("card_first", [False, True])
def test_a_cards_results_double_nothing_that_comes_over_the_air(
    base, card, run, tmp_path, card_first
):
    def over_the_air():
        run(card, state=tmp_path / "s", broker__url=base.broker.url)
        eventually(lambda: base.get("cameras") and base.get("cameras/cam")["health"])

    paint_visits(card, 3)
    paint(card / "untimed.jpg", {(1, 1): DEER})
    shutil.copytree(card, pulled := tmp_path / "pulled")
    paint(pulled / "later.jpg", {(5, 1): DEER}, 90_000)
    run(pulled, device="laptop")
    shutil.move(tmp_path / "output.json", results := tmp_path / "results.json")
    bring = ["station", "import", results, "--images", pulled, "--device", "cam", *base.options]
    if card_first:
        assert trapline(*bring) == "5 new events of cam, 0 known already, 8 pictures.\n"
        over_the_air()
    else:
        over_the_air()
        assert trapline(*bring) == "1 new events of cam, 4 known already, 8 pictures.\n"
    assert trapline(*bring) == "0 new events of cam, 5 known already, 0 pictures.\n"
    events = base.events()
    assert sorted(each["from_card"] for each in events) == [False] * 4 + [True]
    assert sorted(each["pictures"][0]["boxes"][0]["label"] for each in events) == [
        *["deer"] * 2,
        *["red fox"] * 3,
    ]
    assert {each["observed"][0]["rank"] for each in events} == {"species", "family"}


def test_a_state_folder_and_another_programs_results_are_imported(base, card, run, tmp_path):
    summary = run(paint_visits(card, 2), state=tmp_path / "s")
    assert "2 new events of cam" in trapline("station", "import", tmp_path / "s", *base.options)
    assert set(base.ids()) == {image["event_id"] for image in summary.images.values()}

    def image(name, time, conf):
        found = [{"category": "1", "conf": conf, "bbox": [0.1, 0.1, 0.2, 0.2]}]
        return {"file": name, "datetime": f"2026:05:01 {time}", "detections": found}

    images = [
        image("north/1.jpg", "12:00:00", 0.9),
        image("north/2.jpg", "12:00:30", 0.9),
        image("north/3.jpg", "13:00:00", 0.05),
        image("south/1.jpg", "12:00:00", 0.9),
    ]
    theirs = tmp_path / "theirs.json"
    theirs.write_text(json.dumps({"images": images, "detection_categories": {"1": "animal"}}))
    assert "give --device or --by-folder" in refusal("station", "import", theirs, *base.options)
    assert "3 frames were not found" in trapline(
        "station", "import", theirs, "--by-folder", *base.options
    )
    assert [(each["frames"], each["duration"]) for each in base.events(camera="north")] == [(2, 30)]


def test_the_migrations_give_the_tables_that_the_code_expects(base):
    with base.store.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_backup_restores_into_either_database(base, ridge, tmp_path, postgres, broker):
    base.deploy()
    identity = ridge.send()
    ridge.send_picture(1)
    ridge.receipt()
    base.post(f"events/{identity}/reviews", verdict="keep", sightings=[{"species": "wolf"}])
    backup = tmp_path / "backup.sqlite"
    assert "Wrote 1 events" in trapline("station", "backup", *base.options, "--output", backup)
    assert "exists already" in refusal("station", "backup", *base.options, "--output", backup)
    assert "is in use" in refusal("station", "restore", backup, *base.options)
    assert backup.stat().st_mode & 0o077 == 0
    before = base.events()
    base.stop()
    other = Base(tmp_path / "other", None if base.database else postgres.new_database(), broker)
    trapline("station", "restore", backup, *other.options)
    try:
        assert other.start().events() == before
        ridge.send()
        assert ridge.receipt().stored == ((1, 2),)
    finally:
        other.stop()


def test_station_1_opens_whole_and_a_newer_one_is_refused(tmp_path):
    (data := tmp_path / "station").mkdir()
    released = Path(__file__).parents[1] / "formats/station-1.sql"
    with closing(sqlite3.connect(data / "station.sqlite")) as database:
        database.executescript(released.read_text())
    export = [
        "station",
        "export",
        "--data",
        data,
        "--format",
        "csv",
        "--output",
        tmp_path / "a.csv",
    ]
    trapline(*export)
    assert (
        (tmp_path / "a.csv")
        .read_text()
        .splitlines()[1]
        .startswith(
            "ridge-abc123-1,animal,badger,2,Meles meles,species,,left,keep,2026-05-01T13:00:00+03"
        )
    )
    with closing(sqlite3.connect(data / "station.sqlite")) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    assert "upgrade Trapline" in refusal(*export)
