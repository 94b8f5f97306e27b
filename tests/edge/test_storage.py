from contextlib import closing
from pathlib import Path

import pytest

from support.events import event_of, fill
from support.toys import paint_visits
from trapline_edge.config import StorageSettings
from trapline_edge.device import storage as module
from trapline_edge.device.health import EVENTS_LOST, PICTURES_LOST
from trapline_edge.device.shelf import Shelf
from trapline_edge.device.storage import Storage
from trapline_edge.telemetry.journal import Entry, Journal, Priority
from trapline_edge.values import Finding, Frame, Kind

PICTURE = bytes(1_000_000)


@pytest.fixture
def journal(tmp_path):
    with closing(Journal(tmp_path, "cam", "cam")) as journal:
        yield journal


def shoot(journal, shelf, storage, priority=None):
    """One frame through the shelf and the journal, as a discard or an event."""
    path = shelf.path(shelf.take_number())
    shelf.put(path, PICTURE)
    frame = Frame(path, path.name, f"0-live{path.stem}", len(PICTURE), (1, 1))
    event = None if priority is None else event_of(Kind.ANIMAL)
    entry = Entry([(frame, Finding(()))], event, "00000000", "", priority or Priority.URGENT)
    storage.make_room(storage.file(journal.commit(entry)))
    return path


def test_pictures_go_from_the_least_worth_to_the_most(journal, tmp_path, monkeypatch):
    shelf = Shelf(tmp_path)
    storage = Storage(journal, StorageSettings(quota=6_500_000), shelf)
    monkeypatch.setattr(module.random, "random", iter([0.001, 0.5, 0.5]).__next__)
    kinds = {
        "urgent": Priority.URGENT,
        "waiting": Priority.EVENT,
        "sampled": None,
        "delivered": Priority.EVENT,
        "discard": None,
        "later discard": None,
    }
    paths = {name: shoot(journal, shelf, storage, priority) for name, priority in kinds.items()}
    journal.mark_sent([3])
    assert all(map(Path.exists, paths.values()))
    gone = []
    for _ in paths:
        shoot(journal, shelf, storage, Priority.URGENT)
        gone += [name for name, path in paths.items() if not path.exists() and name not in gone]
    assert gone == ["discard", "later discard", "sampled", "delivered", "waiting", "urgent"]
    assert journal.database.note(PICTURES_LOST) == 3
    assert journal.database.number("SELECT count(*) FROM events") == 9
    assert list(storage.unfiled()) == []


def test_delivered_records_go_before_waiting_ones_and_loss_is_counted(journal, tmp_path):
    def left():
        with journal.database.transaction() as database:
            return {row[0] for row in database.execute("SELECT sequence FROM events")}

    storage = Storage(journal, StorageSettings(quota=1_000_000), Shelf(tmp_path))
    fill(journal, 6000, urgent=lambda sequence: sequence <= 100)
    journal.mark_sent(range(2001, 6001))
    storage.make_room()
    assert set(range(1, 2001)) < left() < set(range(1, 6001))
    assert journal.database.note(EVENTS_LOST) == 0
    fill(journal, 6000)
    storage.make_room()
    assert left() >= {*range(1, 101), 12_000}
    assert journal.database.note(EVENTS_LOST) == 8000 - len(left())
    assert journal.database.used_bytes() <= 1_000_000


def test_a_users_file_whose_record_was_evicted_makes_no_second_event(
    card, run, tmp_path, monkeypatch
):
    monkeypatch.setattr(module, "_RECENT_FRAMES", 0)
    run(paint_visits(card, 2), state=tmp_path / "s")
    with closing(Journal(tmp_path / "s", "cam", "cam")) as journal:
        fill(journal, 6000)
        Storage(journal, StorageSettings(quota=1_000_000), Shelf(tmp_path / "s")).make_room()
    again = run(card, state=tmp_path / "s")
    assert (again.events, again.empties, len(again.failures)) == (0, 0, 4)
    assert len(list(card.iterdir())) == 4


def test_something_else_that_fills_the_disk_is_not_fed_the_survey(small_disk):
    with closing(Journal(small_disk, "cam", "cam", keep_reserve=True)) as journal:
        shelf = Shelf(small_disk)
        storage = Storage(journal, StorageSettings(), shelf)
        kept = [shoot(journal, shelf, storage, Priority.EVENT) for _ in range(10)]
        for _ in range(5):
            with pytest.raises(OSError, match="No space"), (small_disk / "log").open("ab") as log:
                log.write(bytes(70_000_000))
            assert not storage.make_room()
        assert all(map(Path.exists, kept))
