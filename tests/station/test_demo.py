from support.command import refusal, trapline
from support.toys import paint_visits
from trapline_station.broker import embedded_broker


def test_the_demo_reports_its_composed_visitors():
    printed = trapline("demo")
    assert "composed from public-domain photographs" in printed
    person, animal = [line for line in printed.splitlines() if line.startswith("  demo-")]
    assert "2026-05-01 14:40:00  1 person" in person
    assert "2026-05-02 03:27:00  1 " in animal
    assert "Empties   3" in printed


def test_the_demo_takes_a_folder(card, toy_bundle):
    printed = trapline("demo", paint_visits(card, 120), "--bundle", toy_bundle)
    assert printed.count("1 red fox (") == 120


def test_the_demo_refuses_a_missing_folder():
    assert "there is no folder" in refusal("demo", "nowhere")


def test_a_camera_falls_back_to_mqtt_3_1_1(card, run):
    with embedded_broker() as url:
        summary = run(paint_visits(card, 2), broker__url=url)
    assert (summary.traffic.events, summary.waiting) == (2, 0)
