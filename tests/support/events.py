"""Events put straight into a journal."""

from trapline_edge.telemetry.journal import Priority
from trapline_edge.telemetry.records import EVENT as RECORD
from trapline_edge.values import Box, Event, Kind, Sighting

BOX = Box(0.2, 0.4, 0.2, 0.2)


def event_of(*kinds):
    return Event(None, 0, 1, "00000000", tuple(Sighting(k, 0, 1, 0.9, 0.0, (BOX,)) for k in kinds))


def fill(journal, count, urgent=lambda sequence: False):
    """In one write, as committing each on its own would take minutes."""
    records = {
        Priority.URGENT: RECORD.dump_json(event_of(Kind.PERSON)).decode(),
        Priority.EVENT: RECORD.dump_json(event_of(Kind.ANIMAL)).decode(),
    }
    first = journal.highest + 1
    priorities = (Priority(not urgent(number)) for number in range(first, first + count))
    with journal.database.transaction() as database:
        rows = ((priority, records[priority]) for priority in priorities)
        database.executemany("INSERT INTO events (priority, event) VALUES (?, ?)", rows)
