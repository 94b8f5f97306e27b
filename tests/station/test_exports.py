import csv
import io
import json
import zipfile

import frictionless
import jsonschema
import pytest

from support.command import refusal, trapline
from support.stations import BOX, NAMES, Sender
from trapline_edge.taxonomy import Name
from trapline_edge.telemetry.messages import Mark
from trapline_edge.values import Kind
from trapline_labels.datasets import read_dataset

FORMULA = '=HYPERLINK("http://example.org","x")'


@pytest.fixture
def filled(base, ridge, spy):
    base.deploy(place=FORMULA)
    sent = {
        what: ridge.send(what, i)
        for i, what in enumerate(["red fox", "deer", "person", "wild boar"])
    }
    ridge.send("animal", None)
    for sequence in range(1, 5):
        ridge.send_picture(sequence, person=sequence == 3, marks=[Mark(Kind.ANIMAL, 2, BOX)])
    ridge.receipt()
    stray = Sender(spy, "stray", named=False)
    stray.send_names([*NAMES[:2], Name(name="@cmd")])
    stray.send()
    stray.receipt()
    pictures = {
        what: base.get(f"events/{each}")["pictures"][0]["id"] for what, each in sent.items()
    }
    for what, species in [("deer", "roe deer"), ("person", "person")]:
        base.post(
            f"events/{sent[what]}/reviews",
            verdict="keep",
            sightings=[{"species": species, "viewpoint": "left"}],
            pictures=[pictures[what]],
            boxes=[{"picture": pictures[what], "sighting": 0, "box": [0.5, 0.5, 0.25, 0.25]}],
        )
    base.post(
        f"events/{sent['wild boar']}/reviews", verdict="discard", pictures=[pictures["wild boar"]]
    )
    return base


@pytest.fixture
def export(filled, tmp_path):
    def export(format_name, name, *options):
        arguments = ["--format", format_name, "--output", tmp_path / name, *options]
        export.printed = trapline("station", "export", *filled.options, *arguments)
        return tmp_path / name

    return export


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_csv_has_a_row_for_each_event_and_species_and_no_formula(export):
    rows = rows_of(export("csv", "all.csv"))
    assert [(row["kind"], row["species"], row["count"], row["model_said"]) for row in rows] == [
        ("animal", "red fox", "1", "1 red fox"),
        ("animal", "roe deer", "1", "1 deer"),
        ("person", "", "1", "1 person"),
        ("blank", "", "0", "1 wild boar"),
        ("animal", "", "1", "1 animal"),
        ("animal", "'@cmd", "1", "1 @cmd"),
    ]
    where = ("place", "latitude", "longitude", "position_coarsened")
    assert [rows[0][name] for name in where] == [f"'{FORMULA}", "-1.3", "36.8", "True"]
    exact = rows_of(export("csv", "all.csv", "--exact-positions"))[0]
    assert [exact[name] for name in where[1:]] == ["-1.28637", "36.81723", "False"]


def test_camtrap_dp_passes_the_standards_own_schemas(export, data):
    package, standard = export("camtrap-dp", "package"), data / "camtrap-dp-1.0.2"
    descriptor = json.loads((package / "datapackage.json").read_text())
    profile = json.loads((standard / "camtrap-dp-profile.json").read_text())
    del profile["allOf"][0], profile["allOf"][0]["properties"]["spatial"]["$ref"]  # both remote
    jsonschema.validate(descriptor, profile)
    for resource in descriptor["resources"]:
        resource["schema"] = json.loads(
            (standard / resource["schema"].rpartition("/")[2]).read_text()
        )
    tables = frictionless.Package({"resources": descriptor["resources"]}, basepath=str(package))
    report = tables.validate()
    assert report.valid, report.flatten(["message"])
    assert [task.stats["rows"] for task in report.tasks] == [1, 3, 4]


def test_camtrap_dp_holds_back_positions_and_people_and_says_what_it_left_out(export):
    package = export("camtrap-dp", "package")
    assert export.printed.splitlines()[1:] == [
        "Left out 1 pictures that may show a person.",
        "Left out 1 events with no time.",
        "Left out 1 events outside every deployment.",
    ]
    assert not any("1.28" in path.read_text() for path in package.glob("*.*"))
    assert rows_of(package / "deployments.csv")[0]["coordinateUncertainty"] == "7899"
    columns = ("observationType", "scientificName", "classificationMethod")
    assert [[row[c] for c in columns] for row in rows_of(package / "observations.csv")] == [
        ["animal", "Vulpes vulpes", "machine"],
        ["animal", "roe deer", "human"],
        ["human", "Homo sapiens", "human"],
        ["blank", "", "human"],
    ]
    with zipfile.ZipFile(export("camtrap-dp", "all.zip", "--people", "--exact-positions")) as whole:
        assert sum(name.endswith(".jpg") for name in whole.namelist()) == 4
        assert b"-1.28637" in whole.read("deployments.csv")


def test_megadetector_and_coco_are_read_back_as_they_stand(export):
    def read(path):
        frames = read_dataset(path).frames
        return [
            [(each.category, each.box and round(each.box.x, 2)) for each in f.annotations]
            for f in frames
        ]

    expected = [[("red fox", 0.2)], [("roe deer", 0.5)], [("person", 0.2)], [], [("animal", 0.2)]]
    assert read(export("megadetector", "md.json"))[:5] == expected
    assert read(export("coco", "coco.json"))[:5] == expected


def test_reviewed_frames_make_a_dataset(export, filled, tmp_path):
    deer, empty = read_dataset(export("dataset", "reviewed")).frames
    assert [(each.category, each.box, each.viewpoint) for each in deer.annotations] == [
        ("roe deer", (0.5, 0.5, 0.25, 0.25), "left")
    ]
    assert (empty.annotations, deer.path.exists(), deer.fully_boxed) == ((), True, True)
    again = ["--format", "dataset", "--output", tmp_path / "reviewed"]
    assert "not an empty folder" in refusal("station", "export", *filled.options, *again)
    download = filled.http.get("/api/exports/dataset", params={"people": True})
    assert len(zipfile.ZipFile(io.BytesIO(download.content)).namelist()) == 4


def test_a_folder_with_no_station_is_not_taken_for_an_empty_one(tmp_path):
    arguments = ["--data", tmp_path / "typo", "--format", "csv", "--output", tmp_path / "a.csv"]
    assert "there is no station in" in refusal("station", "export", *arguments)
