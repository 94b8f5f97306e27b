"""What the station says to a camera: which events it holds, and which pictures it wants."""

from dataclasses import replace
from typing import Any, cast

from sqlalchemy import Connection, func, select

from trapline_edge.telemetry import wire
from trapline_edge.telemetry.messages import Form, Heartbeat, Receipt, Request, Wish, gaps
from trapline_station.database.tables import events, journals, losses, observations, wishes
from trapline_station.ingest.upkeep import merged, open_journal

_USUAL_PAYLOAD = 16_384
_SPAN_BYTES, _WISH_BYTES, _HEAD_BYTES = 2, 10, 4
_MOST_WISHES = 100


def receipt_for(connection: Connection, camera: str, heartbeat: Heartbeat) -> Receipt:
    """Events that the camera has said are gone count as held, so they are not asked for again."""
    key, through = {"camera": camera, "epoch": heartbeat.epoch}, heartbeat.highest
    journal = open_journal(connection, camera, heartbeat.epoch)
    sequence = events.c.sequence
    numbered = select(sequence, (sequence - func.row_number().over(order_by=sequence)).label("run"))
    later = numbered.filter_by(**key).where(sequence > journal.complete).subquery()
    runs = select(func.min(later.c.sequence), func.max(later.c.sequence)).group_by(later.c.run)
    gone = select(losses.c.first, losses.c.last).filter_by(**key)
    spans = [tuple(row) for query in (runs, gone) for row in connection.execute(query)]
    held = merged([*spans, (1, journal.complete)] if journal.complete else spans)
    if held and held[0][0] == 1 and held[0][1] > journal.complete:
        connection.execute(journals.update().filter_by(**key), {"complete": held[0][1]})

    lacking = list(gaps(tuple(held), through))
    # A name that was lost comes again with any event that uses it.
    nameless = select(func.max(sequence)).filter_by(**key)
    awaiting = select(observations.c.event).filter_by(awaits_name=True, camera=camera)
    if (
        number := connection.scalar(nameless.where(events.c.id.in_(awaiting)))
    ) and number <= through:
        lacking.append((number, number))
    stored = gaps(tuple(merged(lacking)), through)
    receipt = Receipt(heartbeat.epoch, heartbeat.beat, through, stored, journal.stints)
    largest = heartbeat.largest_payload or _USUAL_PAYLOAD
    while len(receipt.stored) > 1 and len(wire.encode(receipt)) > largest:
        kept = receipt.stored[: min(len(receipt.stored) * 3 // 4, largest // _SPAN_BYTES) or 1]
        receipt = replace(receipt, stored=kept, through=receipt.stored[len(kept)][0] - 1)
    return receipt


def request_for(connection: Connection, camera: Any) -> bytes:
    """Empty if nothing is wanted, which clears what the broker retains."""
    if not camera.heartbeat:
        return b""
    heartbeat = cast(Heartbeat, wire.decode(camera.heartbeat))
    room = ((heartbeat.largest_payload or _USUAL_PAYLOAD) - _HEAD_BYTES) // _WISH_BYTES
    query = (
        select(wishes.c.ticket, events.c.sequence, wishes.c.form, wishes.c.people)
        .join(events)
        .where(wishes.c.camera == camera.name, wishes.c.outcome.is_(None))
        .where(events.c.epoch == heartbeat.epoch)
    )
    rows = connection.execute(query.order_by(wishes.c.id).limit(max(1, min(room, _MOST_WISHES))))
    wanted = tuple(
        Wish(ticket, number, Form(form), people) for ticket, number, form, people in rows
    )
    return wire.encode(Request(heartbeat.epoch, wanted)) if wanted else b""
