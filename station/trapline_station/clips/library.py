"""Clips in the database: adding one, reading it, and each correction."""

from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

import simplejpeg
from pydantic import TypeAdapter
from sqlalchemy import Connection, select

from trapline_edge.bundle.folder import open_bundle
from trapline_edge.capture import video
from trapline_edge.capture.picture import Picture, UnreadableError, encode_jpeg
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import resize
from trapline_edge.values import Box, Frame, Pixels
from trapline_labels.clips import look_through
from trapline_station.clips.following import Moment, follow
from trapline_station.clips.steps import Correction, Step, Trail, trails_of
from trapline_station.database.store import Store
from trapline_station.database.tables import clip_frames, clip_steps, clips
from trapline_station.records.changes import NotFoundError
from trapline_station.records.seconds import in_zone, now

MOST_SECONDS, _PER_SECOND, _LONG_SIDE = 300, 5, 1280
_BOXES = TypeAdapter(list[Box])


@dataclass(frozen=True)
class Logged:
    author: str
    made: datetime
    step: Step


@dataclass(frozen=True)
class Clip:
    id: int
    name: str
    width: int
    height: int
    """Of the video. Its frames are kept at no more than 1280 pixels."""
    numbers: list[int]
    """Each kept frame's number in the video, from 0."""
    found: list[list[Box]]
    log: list[Logged]

    def trails(self) -> dict[str, Trail]:
        return trails_of(each.step for each in self.log)


def add_clip(store: Store, path: Path, name: str, author: str) -> int:
    too_long = TraplineError(f"a clip may last {MOST_SECONDS} s at most: cut it shorter")
    try:
        if video.seconds_in(path) > MOST_SECONDS:
            raise too_long
        rows: list[dict[str, Any]] = []
        for frame, found in look_through(path, open_bundle(), _PER_SECOND, name):
            if len(rows) > MOST_SECONDS * _PER_SECOND:  # its header need not tell
                raise too_long
            said = {"found": _BOXES.dump_json(found).decode(), "jpeg": _small(frame)}
            rows.append({"frame": len(rows), "number": frame.number} | said)
    except UnreadableError as error:
        raise TraplineError(f"cannot read {name}: {error}") from error
    facts = {"name": name, "author": author, "made": now()}
    facts |= {"width": frame.size[0], "height": frame.size[1]}
    with store.write() as connection:
        number = connection.execute(clips.insert().returning(clips.c.id), facts).scalar_one()
        connection.execute(clip_frames.insert(), [row | {"clip": number} for row in rows])
    return int(number)


def list_clips(connection: Connection) -> list[dict[str, Any]]:
    rows = connection.execute(select(clips).order_by(clips.c.id.desc())).mappings()
    return [dict(row) | {"made": in_zone(row["made"])} for row in rows]


def read_clip(connection: Connection, number: int, lock: bool = False) -> Clip:
    query = select(clips).filter_by(id=number)
    if not (clip := connection.execute(query.with_for_update() if lock else query).first()):
        raise NotFoundError(f"there is no clip {number}")
    frames = select(clip_frames.c.number, clip_frames.c.found).filter_by(clip=number)
    rows = connection.execute(frames.order_by(clip_frames.c.frame)).all()
    steps = connection.execute(select(clip_steps).filter_by(clip=number).order_by(clip_steps.c.id))
    return Clip(
        clip.id,
        clip.name,
        clip.width,
        clip.height,
        [row.number for row in rows],
        [_BOXES.validate_json(row.found) for row in rows],
        [Logged(s.author, in_zone(s.made), Step.model_validate_json(s.content)) for s in steps],
    )


def frame_jpeg(connection: Connection, clip: int, frame: int) -> bytes:
    if not (
        jpeg := connection.scalar(select(clip_frames.c.jpeg).filter_by(clip=clip, frame=frame))
    ):
        raise NotFoundError(f"clip {clip} has no frame {frame}")
    return bytes(jpeg)


def frame_pixels(connection: Connection, clip: int, frame: int) -> Pixels:
    pixels: Pixels = simplejpeg.decode_jpeg(frame_jpeg(connection, clip, frame))
    return pixels


def correct(store: Store, number: int, correction: Correction, author: str) -> Step:
    """The following is done outside the lock, which cameras' events also need."""
    with store.read() as connection:
        step = _followed(connection, read_clip(connection, number), correction)
    with store.write() as connection:
        clip = read_clip(connection, number, lock=True)
        trail = clip.trails().get(correction.individual, Trail())
        if trail.next_settled(correction.frame, 2**31) <= correction.frame + len(step.followed):
            raise TraplineError("someone else has just corrected that animal: try again")
        row = {"clip": number, "author": author, "made": now(), "content": step.model_dump_json()}
        connection.execute(clip_steps.insert(), row)
    return step


def delete_clip(connection: Connection, number: int) -> None:
    read_clip(connection, number, lock=True)
    for table in (clip_steps, clip_frames):
        connection.execute(table.delete().filter_by(clip=number))
    connection.execute(clips.delete().filter_by(id=number))


def _followed(connection: Connection, clip: Clip, correction: Correction) -> Step:
    if (start := correction.frame) >= (count := len(clip.found)):
        raise TraplineError(f"the clip's last frame is {count - 1}")
    if not correction.box:
        return Step(correction=correction)
    others = clip.trails()
    until = others.pop(correction.individual, Trail()).next_settled(start, count)

    def moment(frame: int) -> Moment:
        taken = [trail.boxes[frame] for trail in others.values() if frame in trail.boxes]
        pixels = cache(partial(frame_pixels, connection, clip.id, frame))
        return Moment(clip.found[frame], taken, pixels)

    followed, pause = follow(moment(start), correction.box, map(moment, range(start + 1, until)))
    pause = pause or ("end" if until == count else None)
    return Step(correction=correction, followed=tuple(followed), pause=pause)


def _small(frame: Frame) -> bytes:
    scale = min(1, _LONG_SIDE / max(frame.size))
    width, height = (max(1, round(side * scale)) for side in frame.size)
    return encode_jpeg(resize(Picture(frame).decode((width, height)), (width, height))[..., ::-1])
