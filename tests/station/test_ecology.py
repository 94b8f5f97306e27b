import csv
import math
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.stations import Sender
from trapline_edge.telemetry.messages import Effort, Stint
from trapline_edge.values import Duty
from trapline_station.ecology.measures import diversity, independent, time_before, united

DAY = 86400
MAY_DAY = int(datetime(2026, 5, 1, tzinfo=timezone(timedelta(hours=3))).timestamp())


def test_diversity_of_a_worked_example():
    # Shares of 0.6, 0.3 and 0.1: Σp² = 0.46, and −Σp ln p = 0.3065 + 0.3612 + 0.2303.
    found = diversity([6, 3, 0, 1])
    assert (found.richness, found.simpson) == (3, pytest.approx(0.54))
    assert (found.shannon, found.evenness) == pytest.approx((0.8979, 0.8173), abs=1e-4)
    assert (diversity([5]).shannon, diversity([5]).evenness, diversity([]).shannon) == (
        0,
        None,
        None,
    )


@given(
    st.lists(st.tuples(st.integers(0, 2), st.integers(0, 200), st.integers(0, 40))),
    st.integers(0, 30),
)
def test_independence_agrees_with_its_definition(records, gap):
    records.sort()
    series, starts, lengths = np.array(records, np.int64).reshape(-1, 3).T
    expected = [
        all(start - (s + n) > gap for of, s, n in records[:index] if of == own)
        for index, (own, start, _) in enumerate(records)
    ]
    assert independent(series, starts, starts + lengths, gap).tolist() == expected


@given(st.lists(st.tuples(st.integers(0, 100), st.integers(0, 20))), st.integers(0, 130))
def test_overlapping_effort_counts_once(stints, moment):
    starts, lengths = np.array(stints, np.int64).reshape(-1, 2).T
    seconds = {second for start, length in stints for second in range(start, start + length)}
    found = time_before(*united(starts, starts + lengths), np.array([moment]))
    assert found.tolist() == [sum(second < moment for second in seconds)]


@pytest.fixture
def survey(base, ridge, spy):
    """Ridge watches days 1 to 4 and 7 to 12 of May: ten nights. Ford journals no effort."""
    base.deploy(end="2026-05-12")
    base.deploy("ford", place="Ford", end="2026-05-05")
    duties = [(Duty.ARMED, -2, 6), (Duty.BLIND, 4, 1), (Duty.ASLEEP, 5, 1), (Duty.COVERED, 6, 9)]
    stints = (
        Stint(n, d, MAY_DAY + at * DAY, days * DAY) for n, (d, at, days) in enumerate(duties, 1)
    )
    ridge.say(Effort(ridge.epoch, 0, tuple(stints)))
    # Foxes at 12:00, 12:20 and 12:50 are one event, and one at 13:21 is the next.
    foxes = [ridge.send("red fox", minutes) for minutes in (0, 20, 50, 81, 9 * 1440 + 600)]
    ridge.send("badger", 10)
    ridge.send("badger", 0, start=datetime(2026, 5, 5, 23))  # while it was blind
    ridge.send("deer", 1440)
    ridge.send("person", 2000)
    ridge.send("red fox", -1440)  # in the office
    false = ridge.send("wild boar", 3000)
    ridge.receipt()
    ford = Sender(spy, "ford")
    ford.send("red fox", 5)
    ford.receipt()
    base.post(f"events/{false}/reviews", verdict="discard")
    base.post(f"events/{foxes[0]}/reviews", verdict="keep")
    return base


def test_a_survey_matches_its_worked_example(survey):
    found = survey.get("ecology")
    species = {each["name"]: each for each in found["species"]}
    columns = ("observations", "independent_events", "rated_events", "per_100_trap_nights", "sites")
    assert {name: [each[c] for c in columns] for name, each in species.items()} == {
        "red fox": [6, 4, 3, 30, 2],
        "badger": [2, 2, 1, 10, 1],
        "deer": [1, 1, 1, 10, 1],
        "person": [1, 1, 1, 10, 1],
    }
    assert {hour: n for hour, n in enumerate(species["red fox"]["by_hour"]) if n} == {
        12: 2,
        13: 1,
        22: 1,
    }
    totals = ("trap_nights", "independent_events", "per_100_trap_nights", "outside_deployments")
    assert [found[name] for name in (*totals, "sites_without_effort")] == [10, 7, 50, 1, 1]
    shannon = math.log(3) - 2 / 3 * math.log(2)  # four foxes and two badgers; deer are no species
    assert list(found["diversity"].values()) == pytest.approx(
        [2, shannon, 4 / 9, shannon / math.log(2)]
    )
    assert list(found["doubts"].values()) == pytest.approx([8 / 9, 1 / 9, 0])
    ford, ridge = found["sites"]
    assert (ford["trap_nights"], ford["per_100_trap_nights"], ridge["trap_nights"]) == (
        None,
        None,
        10,
    )
    assert "ford,Ford,NA,1,NA,1,0.0,0.0,NA," in survey.http.get("/api/ecology/sites.csv").text


def test_the_scope_and_each_change_reach_the_figures(survey, ridge):
    def fox(**scope):
        found = survey.get("ecology", **scope)
        [row] = [each for each in found["species"] if each["name"] == "red fox"]
        return found["trap_nights"], row["independent_events"], row["doubts"]["badly_timed"]

    assert fox(independence=60) == (10, 3, 0)
    assert fox(camera="ford") == (None, 1, 0)
    assert fox(assume_dates=True) == (15, 4, 0)
    assert fox(first_day="2026-05-04", last_day="2026-05-10") == (5, 1, 0)
    survey.deploy(start="2026-05-13", place="Later")
    ridge.send("red fox", None)
    ridge.receipt()
    assert fox() == (13, 5, pytest.approx(1 / 7))


def test_detection_histories_have_na_where_no_effort_is_known(survey):
    found = survey.get("ecology/histories", species="red fox", occasion_days=2)
    assert found["occasions"] == [f"2026-05-{day:02}" for day in range(1, 12, 2)]
    ford, ridge = found["sites"]
    assert (ridge["detected"], ridge["trap_nights"]) == ([1, 0, None, 0, 1, 0], [2, 2, 0, 2, 2, 2])
    assert ford["detected"] == ford["trap_nights"] == [None] * 6
    sheet = survey.http.get("/api/ecology/histories.csv", params={"species": "badger"}).text
    assert list(csv.reader(sheet.splitlines()))[2][2:] == ["1", "0", "5.0", "5.0"]
    assert survey.http.get("/ecology/histories?species=badger").is_success


def test_an_empty_station_has_no_figures_and_says_na(base):
    found = base.get("ecology")
    assert (found["trap_nights"], found["diversity"]["shannon"], found["species"]) == (
        None,
        None,
        [],
    )
    for page in ("", "events", "review", "ecology", "deployments", "alerts", "exports"):
        assert base.http.get(f"/{page}").is_success
