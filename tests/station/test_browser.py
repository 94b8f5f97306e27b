"""The main journeys, in headless Chromium."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.brokers import eventually
from support.clips import crossing
from support.coats import as_jpeg, doubtful, photo
from support.command import start, terminate_unheard
from support.stations import BOX, NAMES, Sender
from trapline_edge.taxonomy import Name
from trapline_edge.telemetry.messages import Health, Mark
from trapline_edge.values import Kind
from trapline_station.records.accounts import set_user

expect.set_options(timeout=20_000)
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=quiet, chromium_sandbox=os.geteuid() != 0
        )


@pytest.fixture
def page(browser):
    """It fails if a script does, or if anything is fetched from elsewhere."""
    page, trouble = browser.new_page(), []
    page.on("pageerror", trouble.append)
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or trouble.append(r.url))
    page.on("console", lambda said: "Security Policy" in said.text and trouble.append(said.text))
    yield page
    page.close()
    assert trouble == []


def strike(page, key):
    """A page has its layout before it has run the script that listens for keys."""
    page.wait_for_load_state()
    page.keyboard.press(key)


def test_an_event_comes_live_and_its_picture_on_request(page, base, ridge):
    ridge.send("deer")
    ridge.receipt(health=Health(battery=73, backlog=4))
    page.goto(base.url)
    expect(page.get_by_role("row", name="ridge")).to_contain_text(re.compile(r"just now\s+73%\s+4"))
    page.get_by_role("link", name="Events").click()
    ridge.send("red fox", count=2)
    expect(page.get_by_text("2 red fox")).to_be_visible()
    page.get_by_label("Species").select_option("deer")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator(".events li")).to_have_count(1)
    page.get_by_text("1 deer").click()
    expect(page.locator("#stage .outline")).to_have_attribute("x", "200")
    page.get_by_role("button", name="Request a thumbnail").click()
    expect(page.get_by_text("waits for the camera")).to_be_visible()
    assert eventually(ridge.wishes)[0].sequence == 1
    ridge.send_picture(1)
    expect(page.locator("#stage image")).to_be_visible()


def test_review_by_keyboard(page, base, ridge):
    def showing(identity):
        page.wait_for_url(re.compile(identity))
        expect(page.locator(".sighting")).not_to_have_count(0)

    def press(keys):
        for key in keys.split():
            strike(page, key)

    skipped, false, wrong = (ridge.send(what) for what in ("deer", "wild boar", "red fox"))
    ridge.send_picture(3, marks=[Mark(Kind.ANIMAL, 2, BOX)])
    ridge.receipt()
    page.goto(f"{base.url}/review")
    showing(wrong)
    press("s b a d Enter 3 v b ArrowRight Shift+ArrowDown n ArrowUp")
    press("a p e r Enter n x k")
    showing(false)
    press("k")
    showing(skipped)
    press("u")
    showing(false)
    assert base.get(f"events/{false}")["review"] is None
    press("d")
    showing(skipped)
    press("j")
    expect(page.get_by_text("Nothing more to review")).to_be_visible()

    event = base.get(f"events/{wrong}")
    assert event["review"]["sightings"] == [
        {"species": "badger", "count": 3, "viewpoint": "left"},
        {"species": "person", "count": 1, "viewpoint": None},
    ]
    assert [(each["label"], each["box"]) for each in event["pictures"][0]["boxes"]] == [
        ("badger", [0.21, 0.4, 0.2, 0.21]),
        ("badger", [0.4, 0.39, 0.2, 0.2]),
    ]
    assert (base.ids(review="discarded"), base.ids(review="unreviewed")) == ([false], [skipped])


def test_a_box_is_drawn_and_moved_with_a_pointer(page, base, ridge):
    identity = ridge.send()
    ridge.send_picture(1)
    ridge.receipt()
    page.goto(f"{base.url}/events/{identity}")
    frame = page.locator("#stage image").bounding_box()
    for stroke in ([(0.5, 0.5), (0.25, 0.25)], [(0.3, 0.3), (0.4, 0.3)]):
        for step, (x, y) in zip((page.mouse.down, page.mouse.up), stroke, strict=True):
            page.mouse.move(
                frame["x"] + x * frame["width"], frame["y"] + y * frame["height"], steps=4
            )
            step()
    page.get_by_role("button", name="Keep").click()
    page.wait_for_url(re.compile("/review"))
    [drawn] = base.get(f"events/{identity}")["pictures"][0]["boxes"]
    assert drawn["box"] == pytest.approx([0.35, 0.25, 0.25, 0.25], abs=0.01)


def test_an_animal_is_marked_by_keyboard(page, base, ridge):
    identity = ridge.send()
    ridge.send_picture(1, marks=[Mark(Kind.ANIMAL, 2, BOX)])
    ridge.receipt()
    page.goto(f"{base.url}/events/{identity}")
    expect(page.locator("#stage .outline")).to_have_count(1)
    for key in ["i", "c", "c", "]", "]", "m", "ArrowRight", "p", "p", "x"]:
        strike(page, key)
    expect(page.locator("#stage")).to_contain_text("red fox · AoI · not census")
    strike(page, "k")
    page.wait_for_url(re.compile("/review"))
    marks = base.get(f"events/{identity}")["pictures"][0]["boxes"][0]["marks"]
    assert (marks["interest"], marks["census"], marks["angle"]) == (True, False, 15)
    assert marks["region"] == pytest.approx([0.25, 0.44, 0.12, 0.12])
    assert [each["name"] for each in marks["parts"]] == ["head"]
    page.goto(f"{base.url}/events/{identity}")
    expect(page.locator("#stage .detail")).to_have_count(2)


def test_an_animal_is_followed_through_a_clip(page, base, tmp_path):
    path, boxes = crossing(tmp_path / "pond.avi")
    page.goto(f"{base.url}/clips")
    page.locator("[type=file]").set_input_files(path)
    page.get_by_role("button", name="Add").click()
    page.get_by_role("link", name="pond.avi").click()
    page.get_by_label("Individual").fill(MARKUP)
    frame, (x, y, width, height) = page.locator("#stage image").bounding_box(), boxes[0]
    for step, share in ((page.mouse.down, 0), (page.mouse.up, 1)):
        across, down = (x + share * width) * frame["width"], (y + share * height) * frame["height"]
        page.mouse.move(frame["x"] + across, frame["y"] + down, steps=4)
        step()
    page.get_by_role("button", name="Follow").click()
    expect(page.get_by_text("The tracker lost it here.")).to_be_visible()
    expect(page.get_by_label("Frame", exact=True)).to_have_value("6")
    strike(page, "x")
    expect(page.locator("#log li").first).to_have_text(
        f"local said that {MARKUP} is not in frame 6"
    )


def test_deployments_and_a_clock_are_edited_in_the_page(page, base, ridge, tmp_path):
    ridge.send()
    ridge.receipt()
    page.goto(f"{base.url}/deployments")
    sheet = "camera;place;lat;lon;zone;start\r\nridge;Crête;-1,28;{};+03:00;25/04/2026\r\n"
    for longitude in ("east", "36,8"):
        (tmp_path / "sites.csv").write_text(sheet.format(longitude), "utf-8-sig")
        page.locator("[type=file]").set_input_files(tmp_path / "sites.csv")
        page.get_by_role("button", name="Import").click()
        expect(
            page.get_by_text("line 2: the longitude 'east'" if longitude == "east" else "Crête")
        ).to_be_visible()
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Place").first.fill("Ridge top")
    page.get_by_role("button", name="Save").click()
    expect(page.locator(".events")).to_contain_text("Ridge top")
    page.get_by_label("The camera showed").fill("2026-05-01T12:00")
    page.get_by_label("when it was really").fill("2026-05-01T14:30")
    page.get_by_role("button", name="Correct").click()
    expect(page.locator(".events")).to_contain_text("2026-05-01 14:30")
    page.get_by_role("button", name="Undo").click()
    expect(page.locator(".events")).to_contain_text("2026-05-01 12:00")
    page.get_by_role("link", name="Ecology").click()
    page.get_by_text("assume the deployment").click()
    page.get_by_role("button", name="Show").click()
    expect(page.get_by_text("Detections per 100 trap-nights")).to_be_visible()
    page.get_by_role("link", name="Exports").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    assert "Ridge top,-1.3,36.8,True" in download.value.path().read_text()


def test_a_viewer_logs_in_on_a_phone_and_text_stays_text(page, base, spy):
    base.deploy(place=MARKUP)
    ridge = Sender(spy, named=False)
    ridge.send_names([*NAMES[:2], Name(name=f'"></svg>{MARKUP}')])
    identity = ridge.send()
    ridge.send("person")
    ridge.receipt(health=Health(battery=50))
    with base.store.write() as connection:
        set_user(connection, "ana", "viewer", "correct horse")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"{base.url}/events/{identity}")
    page.get_by_label("Name").fill("ana")
    page.get_by_label("Password").fill("correct horse")
    strike(page, "Enter")
    expect(page.locator("#stage")).to_contain_text(MARKUP)
    expect(page.get_by_role("button", name="Keep")).to_have_count(0)
    for path in (
        "",
        "events",
        "cameras/ridge",
        "ecology",
        "deployments",
        "alerts",
        f"events/{identity}",
    ):
        page.goto(f"{base.url}/{path}")
        expect(page.locator("main")).to_contain_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)
        assert page.locator("html").evaluate("root => root.scrollWidth") <= 360, path
    page.get_by_role("button", name="Log out").click()
    expect(page.get_by_label("Password")).to_be_visible()


def test_the_demo_shows_its_events_with_their_pictures(page):
    with start("demo", "--serve") as demo:
        try:
            address = next(line for line in demo.stdout if "http://" in line).split()[5]
            page.goto(address)
            expect(page.locator(".events li")).to_have_count(2)
            page.get_by_text("1 animal").click()
            expect(page.locator("#stage image")).to_be_visible()
        finally:
            terminate_unheard(demo)
    assert demo.returncode == 0


def test_photographs_are_added_judged_named_and_counted(page, base):
    page.goto(f"{base.url}/individuals")
    pictures = [photo(1, 0), photo(1, 1), photo(2, 0), doubtful(2)]
    files = [
        {"name": f"{MARKUP}{n}.jpg", "mimeType": "image/jpeg", "buffer": as_jpeg(each, day=n + 1)}
        for n, each in enumerate(pictures)
    ]
    page.get_by_label("Photographs").set_input_files(files)
    page.get_by_label("Species").fill("Leopard")
    page.get_by_label("Latitude").fill("-1.3")
    page.get_by_label("Longitude").fill("36.8")
    page.get_by_role("button", name="Add").click()
    page.get_by_role("link", name="ID-0001").click()
    expect(page.get_by_role("heading", name="2 sightings")).to_be_visible()
    expect(page.locator(".map circle")).to_have_count(1)
    page.get_by_label("Name").fill(MARKUP)
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text(MARKUP)
    page.get_by_label("Sighting 2").check()
    page.get_by_role("button", name="Split off").click()
    expect(page.get_by_role("heading", name="1 sighting")).to_be_visible()
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_role("heading", name="2 sightings")).to_be_visible()

    page.get_by_role("link", name="Judge pairs").click()
    expect(page.locator(".pair circle").first).to_be_visible()
    strike(page, "m")
    expect(page.locator(".pair circle").first).to_be_hidden()
    strike(page, "s")
    expect(page.get_by_text("Nothing is left to judge")).to_be_visible()
    page.get_by_role("link", name="Census").click()
    page.get_by_label("Two occasions").fill("2026-05-01..2026-05-03, 2026-05-04")
    page.get_by_role("button", name="Estimate").click()
    expect(page.get_by_role("row", name="Lincoln-Petersen")).to_contain_text("2")
