"""Storing what was brought in by hand, beside what came over the air."""

import io
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from trapline_edge.bundle.folder import open_bundle
from trapline_edge.bundle.names import STARTER
from trapline_edge.config import check_device_name
from trapline_edge.device.host import usable_cores
from trapline_edge.errors import TraplineError
from trapline_edge.pipeline.events import HINT_OF_PERSON
from trapline_edge.pipeline.stages import Localizer
from trapline_edge.runtime.onnx_runtime import OnnxRunner
from trapline_edge.values import Kind
from trapline_edge.workers import Workers
from trapline_station.database.store import Store, lock_cameras, pages
from trapline_station.database.tables import cameras
from trapline_station.ingest.cards import Brought, Card, Exhibit, develop
from trapline_station.ingest.letters import check_event
from trapline_station.ingest.recording import record_events
from trapline_station.ingest.upkeep import add_stints
from trapline_station.records.naming import Names
from trapline_station.records.pictures import NamedMark, add_picture, list_pictures


@dataclass
class Imported:
    new: int = 0
    known: int = 0
    pictures: int = 0
    pictures_missing: int = 0


def import_card(
    store: Store, card: Card, on_progress: Callable[[int, int], None] = lambda done, total: None
) -> Imported:
    """In short transactions, so that cameras are not kept waiting. It can be run again."""
    senders = {each.camera for each in card.events} | {camera for camera, *_ in card.stints}
    try:
        list(map(check_device_name, senders))
    except ValueError as error:
        raise TraplineError(f"a camera's name {error}") from None
    for each in card.events:
        check_event(each.report.event)
    imported, names, matched = Imported(), Names(), set[int]()
    with store.write() as connection:
        lock_cameras(connection, senders)
        for camera in senders:
            connection.execute(cameras.update().filter_by(name=camera).values(has_cards=True))
            names.learn(connection, {(camera, *key): name for key, name in card.names.items()})
        for page_of_stints in pages(card.stints, 5000):
            add_stints(connection, *page_of_stints[0][:2], (each for *_, each in page_of_stints))
    with closing(Workers(usable_cores(), lead=8)) as workers:
        for page in pages(card.events, 100):
            with store.write() as connection:
                locked = lock_cameras(connection, {each.camera for each in page})
                said = [(each.camera, each.report) for each in page]
                recorded = record_events(connection, said, locked, names, True, matched)
            matched.update(recorded.ids)
            imported.new += len(recorded.new)
            imported.known += len(page) - len(recorded.new)
            wanted = list(_wanted(store, dict(zip(recorded.ids, page, strict=True))))
            prints = list(workers.map(_print, [exhibit for *_, exhibit in wanted]))
            with store.write() as connection:
                for (event, bundle, exhibit), (jpeg, person) in zip(wanted, prints, strict=True):
                    marks = [
                        NamedMark.of(m, card.names.get((bundle, m.taxon)) if m.taxon else None)
                        for m in exhibit.marks
                    ]
                    imported.pictures_missing += not jpeg
                    imported.pictures += bool(jpeg) and add_picture(
                        connection, event, exhibit.name, jpeg, marks, person
                    )
            on_progress(imported.new + imported.known, len(card.events))
    return imported


def _wanted(store: Store, page: dict[int, Brought]) -> Iterator[tuple[int, str, Exhibit]]:
    """The frames that stored events lack, each with its event's row and its own bundle."""
    with store.read() as connection:
        had = list_pictures(connection, page)
    for number, brought in page.items():
        for exhibit in brought.exhibits:
            name = exhibit.name.encode(errors="replace").decode().replace("\0", "?")
            if name not in {each.name for each in had[number]}:
                yield number, brought.report.event.bundle, replace(exhibit, name=name)


def _print(exhibit: Exhibit) -> tuple[bytes, bool]:
    """A results file lists only sure boxes, so each frame is searched for a hint of a person."""
    if not (image := develop(exhibit)):
        return b"", False
    scores = _localizer().candidates(np.asarray(image))[1]
    image.save(file := io.BytesIO(), "JPEG", quality=85)
    hinted = float(scores[:, Kind.PERSON - 1].max()) >= HINT_OF_PERSON
    return file.getvalue(), exhibit.may_show_person or hinted


@cache
def _localizer() -> Localizer:
    stage = open_bundle().manifest.stages.localizer
    assert stage
    return Localizer(OnnxRunner(STARTER / stage.graphs.cpu.model), stage.input_sizes, stage.fit)
