"""The pages and the API for following animals through clips. Any may show people, so: admins."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi import Path as InPath
from fastapi.responses import FileResponse

from trapline_edge.reports.wording import printable
from trapline_edge.values import Box
from trapline_station.clips import library
from trapline_station.clips.export import write_clip
from trapline_station.clips.steps import Correction, Pause
from trapline_station.web.access import MOST_CLIP_BYTES, Admin
from trapline_station.web.api import Number
from trapline_station.web.downloads import download, uploaded
from trapline_station.web.rendering import render

router = APIRouter()


@dataclass(frozen=True)
class ClipView:
    clip: library.Clip
    boxes: dict[str, dict[int, Box]]
    """As they now stand, by individual and frame."""


@dataclass(frozen=True)
class Followed:
    frame: int
    pause: Pause | None


@router.get("/clips", include_in_schema=False)
def clips_page(request: Request, visit: Admin) -> Response:
    limits = {"seconds": library.MOST_SECONDS, "megabytes": MOST_CLIP_BYTES // 10**6}
    return render(request, visit, "clips", 200, clips=clips(visit), **limits)


@router.get("/clips/{number}", include_in_schema=False)
def clip_page(request: Request, visit: Admin, number: Number) -> Response:
    return render(request, visit, "clip", clip=library.read_clip(visit.connection, number))


@router.get("/api/clips")
def clips(visit: Admin) -> list[dict[str, Any]]:
    """The clips, the newest first."""
    return library.list_clips(visit.connection)


@router.post("/api/clips")
def add_clip(
    visit: Admin,
    path: Annotated[Path, Depends(uploaded(".mp4"))],
    name: Annotated[str, Query(min_length=1, max_length=255)] = "clip",
) -> dict[str, int]:
    """Add the video that is the request's body, and find the animals in it."""
    return {"id": library.add_clip(visit.station.store, path, printable(name), visit.user.name)}


@router.get("/api/clips/{number}")
def clip(visit: Admin, number: Number) -> ClipView:
    """What was found in each frame, each individual's boxes, and the log."""
    found = library.read_clip(visit.connection, number)
    return ClipView(found, {name: trail.boxes for name, trail in found.trails().items()})


@router.delete("/api/clips/{number}", status_code=204)
def delete_clip(visit: Admin, number: Number) -> None:
    """Delete a clip, with its boxes and its log."""
    with visit.station.store.write() as connection:
        library.delete_clip(connection, number)


@router.get("/api/clips/{number}/frames/{frame}", response_class=Response)
def frame(visit: Admin, number: Number, frame: Annotated[int, InPath(ge=0, lt=2**31)]) -> Response:
    """A frame, as a JPEG."""
    return Response(library.frame_jpeg(visit.connection, number, frame), media_type="image/jpeg")


@router.post("/api/clips/{number}/corrections")
def correct(visit: Admin, number: Number, correction: Correction) -> Followed:
    """Place an individual's box, and follow it until the tracker is unsure."""
    step = library.correct(visit.station.store, number, correction, visit.user.name)
    return Followed(step.reached, step.pause)


@router.get("/api/clips/{number}/export", response_class=FileResponse)
def export_clip(visit: Admin, number: Number) -> FileResponse:
    """A zip of MOT tracks, the log, and each individual's distinct crops."""
    found = library.read_clip(visit.connection, number)
    return download(f"trapline-clip-{number}.zip", partial(write_clip, visit.connection, found))
