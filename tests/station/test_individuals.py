"""The station's catalogue, from cameras and from photographs to an estimate."""

import io
import json

from PIL import ExifTags, Image

from support import heads
from support.brokers import eventually
from support.coats import as_jpeg, doubtful, paint_coats, photo
from support.command import trapline
from support.stations import BOX, jpeg
from support.toys import FOX, paint
from trapline_edge.telemetry.messages import Mark, Study
from trapline_edge.values import Kind
from trapline_station.individuals.listings import NO_ANIMAL
from trapline_station.records.accounts import set_user

DAYS = ["2026-05-01", "2026-05-02"]


def upload(base, content, status=200, **query):
    content = content if isinstance(content, bytes) else as_jpeg(content)
    response = base.http.post("/api/photographs", content=content, params=query)
    assert response.status_code == status, response.text
    return response.json()


def groups(base):
    return {
        each["id"]: sorted(s["id"] for s in base.get(f"individuals/{each['id']}/sightings"))
        for each in base.get("individuals")
    }


def causes(base):
    return [each["unidentified"] for each in base.get("sightings/unidentified")]


def become_viewer(base):
    with base.store.write() as connection:
        set_user(connection, "ana", "viewer", "a long password")
    form = {"name": "ana", "password": "a long password"}
    base.http.post("/login", data=form, headers={"sec-fetch-site": "same-origin"})


def study(ridge, pixels, track=1, side="left", **facts):
    content = pixels if isinstance(pixels, bytes) else as_jpeg(pixels)
    mark = Mark(Kind.ANIMAL, 2, BOX)
    ridge.say(Study(ridge.epoch, ridge.sequence, track, mark, side, jpeg=content, **facts))


def test_camera_to_broker_to_station_to_individuals_to_an_estimate(
    base, broker, card, run, tmp_path
):
    visits = [(0, 1), (0, 2), (0, 3), (0, 1), (1, 4), (1, 2), (1, 5), (1, 3)]
    for number, (day, who) in enumerate(visits):
        coats = {2 * number + 1: photo(who, number)}
        paint_coats(card / f"{number}.jpg", coats, 86400 * day + 600 * number)
    base.deploy("cam")
    bundle = heads.make_bundle(tmp_path / "bundle", "viewpoint")
    settings = {"broker__url": broker.url, "state": tmp_path / "state"}
    run(card, bundle=bundle, pictures__census="crops", link__profile="cellular", **settings)
    eventually(lambda: sum(map(len, groups(base).values())) == len(visits))
    assert groups(base) == {1: [1, 4], 2: [2, 6], 3: [3, 8], 4: [5], 5: [7]}

    census = base.get("census", occasion=DAYS)
    [foxes] = census["populations"]
    assert (foxes["species"], foxes["flank"], foxes["by_occasion"]) == ("red fox", "left", [3, 4])
    assert foxes["estimates"][0]["animals"] == 3 * 4 / 2
    table = tmp_path / "sightings.csv"
    trapline("station", "export", *base.options, "--format", "sightings", "--output", table)
    occasions = [word for day in DAYS for word in ("--occasion", day)]
    assert json.loads(trapline("census", table, *occasions, "--json")) == census


def test_decisions_are_kept_undone_and_outlive_a_restart(base):
    for who, view in [(1, 0), (1, 1), (2, 0)]:
        upload(base, photo(who, view))
    upload(base, doubtful(2))
    assert groups(base) == {1: [1, 2], 2: [3], 3: [4]}
    assert base.get("questions") == [[3, 4]]
    assert len(base.get("pairs/1/2")["marks"]) > len(base.get("pairs/3/4")["marks"]) > 0
    base.post("decisions", first=3, second=4, verdict="same")
    base.post("individuals/2", "PUT", name="Ziggy")
    merge = base.post("individuals/1/merge", other=2)["id"]
    assert groups(base) == {2: [1, 2, 3, 4]}
    assert base.http.get("/individuals/1").headers["location"] == "/individuals/2"

    base.stop()
    base.start()
    assert (base.get("questions"), groups(base)) == ([], {2: [1, 2, 3, 4]})
    base.post(f"decisions/{merge}", "DELETE")
    assert groups(base) == {1: [1, 2], 2: [3, 4]}
    base.post("individuals/1/split", sightings=[2])
    assert upload(base, photo(3))[0]["individual"] == 5
    withdrawal = base.post("sightings/withdrawals", sightings=[3, 4, 5])["id"]
    assert groups(base) == {1: [1], 4: [2]}
    assert "Withdrawn" in base.http.get("/pairs").text

    base.stop()
    base.start()
    base.post(f"decisions/{withdrawal}", "DELETE")
    assert groups(base) == {1: [1], 2: [3, 4], 4: [2], 5: [5]}
    assert [(each["verdict"], each["undone_by"]) for each in base.get("decisions")] == [
        ("withdrawn", "local"),
        ("different", None),
        ("same", "local"),
        ("same", None),
    ]
    assert base.get("individuals")[1]["name"] == "Ziggy"


def test_a_mother_and_her_foal_stay_two_and_a_review_is_followed(base, ridge):
    first = ridge.send(count=2)
    study(ridge, photo(1, 0))
    study(ridge, photo(1, 1), track=2, beside=(1,))
    second = ridge.send(minutes=60)
    study(ridge, photo(2))
    study(ridge, jpeg(), track=2)
    study(ridge, jpeg((1, 1)), track=3)
    eventually(lambda: len(causes(base)) == 2)
    assert groups(base) == {1: [1], 2: [2], 3: [3]}
    refused = base.http.post("/api/individuals/1/merge", json={"other": 2})
    assert "side by side" in refused.json()["detail"]

    base.post(f"events/{first}/reviews", verdict="discard")
    base.post(f"events/{second}/reviews", verdict="keep", sightings=[{"species": "badger"}])
    eventually(
        lambda: [(e["id"], e["species"]) for e in base.get("individuals")] == [(3, "badger")]
    )
    assert base.get("census", occasion=DAYS)["sightings"] == 3
    base.post(f"events/{first}/reviews", verdict="withdraw")
    eventually(lambda: groups(base) == {1: [1], 2: [2], 3: [3]})

    withdrawal = base.post("sightings/withdrawals", sightings=[3])["id"]
    base.post(f"events/{second}/reviews", verdict="discard")
    eventually(lambda: len(causes(base)) == 3)
    base.post(f"decisions/{withdrawal}", "DELETE")
    eventually(lambda: causes(base) == [NO_ANIMAL] * 3)
    assert groups(base) == {1: [1], 2: [2]}


def test_an_upload_brings_its_time_and_place_once_and_a_viewer_sees_less(base, ridge):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: "2026:05:03 08:00:00"}
    exif[ExifTags.IFD.GPSInfo] = {1: "S", 2: (1.0, 17.0, 6.0), 3: "E", 4: (36.0, 49.0, 12.0)}
    Image.fromarray(photo(1)).save(file := io.BytesIO(), "JPEG", exif=exif)
    [seen] = upload(base, file.getvalue(), species=" Leopard", flank="left", latitude="")
    assert upload(base, file.getvalue(), no_people=True) == [seen]
    assert (seen["species"], seen["time"]) == ("leopard", "2026-05-03T08:00:00")
    assert (round(seen["position"]["latitude"], 3), seen["position"]["coarsened"]) == (
        -1.285,
        False,
    )
    assert "notes.txt: not a picture" in upload(base, b"notes", 422, name="notes.txt")["detail"]
    assert "no animal" in upload(base, jpeg((640, 480)), 422)["detail"]
    assert "go together" in upload(base, photo(1), 422, latitude=3)["detail"]
    ridge.send()
    study(ridge, photo(2), may_show_person=True)
    eventually(lambda: len(groups(base)) == 2)
    assert base.http.get("/api/sightings/2/crop").is_success

    become_viewer(base)
    assert base.get("individuals/1/sightings")[0]["position"]["latitude"] == -1.3
    assert "Positions are coarsened" in base.http.get("/individuals/1").text
    crops = [base.http.get(f"/api/sightings/{n}/crop") for n in (1, 2)]
    assert [each.status_code for each in crops] == [200, 404]
    assert not Image.open(io.BytesIO(crops[0].content)).getexif()


def test_an_upload_with_a_hint_of_a_person_is_kept_from_viewers(stopped_base, toy_bundle, tmp_path):
    base, faint = stopped_base.start(bundle=toy_bundle), {(9, 9): (0, 25, 0)}
    cases = [({}, {"crop": True}), (faint, {"crop": True}), (faint, {"crop": False})]
    for second, (cells, query) in enumerate([*cases, (faint, {"no_people": True})]):
        picture = paint(tmp_path / "picture.jpg", {(2, 3): FOX} | cells, second, ground=0)
        upload(base, picture.read_bytes(), **query)
    again = paint(tmp_path / "picture.jpg", {(2, 3): FOX} | faint, 9, ground=0).read_bytes()
    assert upload(base, again) == upload(base, again, no_people=True)
    become_viewer(base)
    shown = [base.http.get(f"/api/sightings/{n}/crop").is_success for n in range(1, 6)]
    assert shown == [True, False, False, True, True]
