"""The JSON API. The pages make every change through it."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from fastapi import Path as InPath
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field, NaiveDatetime
from sqlalchemy import select

from trapline_edge.errors import TraplineError
from trapline_edge.telemetry.messages import Form
from trapline_labels.tables import row_of
from trapline_station import exports
from trapline_station.alerts.history import AlertView, list_alerts
from trapline_station.database.tables import pictures
from trapline_station.ecology import sheets
from trapline_station.ecology.histories import Histories, HistoryScope, histories
from trapline_station.ecology.survey import Scope, Survey, survey
from trapline_station.records import changes, listings
from trapline_station.records.deployment_forms import read_row, read_sheet
from trapline_station.records.feed import BLANK_IS_NONE, Filters, search
from trapline_station.records.fleet import CameraView, list_cameras
from trapline_station.records.naming import list_taxa
from trapline_station.records.pictures import StudyView, list_studies, read_jpeg
from trapline_station.records.privacy import Disclosure
from trapline_station.records.verdicts import Review
from trapline_station.records.views import EventView
from trapline_station.web.access import Admin, Reader, Visit
from trapline_station.web.downloads import download

router = APIRouter(prefix="/api")

Number = Annotated[int, InPath(ge=1, lt=2**63)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Clock = Annotated[NaiveDatetime, Field(ge=datetime(1970, 1, 1), lt=datetime(2106, 1, 1))]
_Cell = str | float | None


@dataclass(frozen=True)
class EventPage:
    events: list[EventView]
    next: str | None
    """Pass it as `before` for the following page."""


@dataclass(frozen=True)
class Changed:
    changed: int


class PictureRequest(BaseModel):
    form: Literal["thumbnail", "crop"] = "thumbnail"
    people: bool = False


class DeploymentForm(BaseModel):
    camera: str
    place: _Cell = None
    latitude: _Cell
    longitude: _Cell
    zone: str | None = None
    start: str
    end: str | None = None


class CorrectionForm(BaseModel):
    showed: Clock
    really: Clock
    first: Annotated[Clock | None, BLANK_IS_NONE] = None
    last: Annotated[Clock | None, BLANK_IS_NONE] = None


@router.get("/cameras")
def cameras(visit: Reader) -> list[CameraView]:
    """Every camera with its last heartbeat, those in trouble first."""
    return list_cameras(visit.connection, visit.disclosure)


@router.get("/cameras/{name}")
def camera(visit: Reader, name: str) -> CameraView:
    """One camera."""
    if not (found := list_cameras(visit.connection, visit.disclosure, name)):
        raise changes.NotFoundError(f"there is no camera {name!r}")
    return found[0]


@router.get("/events")
def events(visit: Reader, filters: Annotated[Filters, Query()]) -> EventPage:
    """Events, the last to arrive first; or, within days, the latest first."""
    numbers, following = search(visit.connection, filters)
    return EventPage(visit.viewer().views(numbers), following)


@router.get("/events/{event_id}")
def event(visit: Reader, event_id: str) -> EventView:
    """One event: as it stands, and as the model gave it."""
    viewer = visit.viewer()
    return viewer.views([viewer.find(event_id)])[0]


@router.get("/events/{event_id}/reviews")
def reviews(visit: Reader, event_id: str) -> list[listings.ReviewView]:
    """Every review of an event, the one that counts first."""
    return listings.list_reviews(visit.connection, visit.viewer().find(event_id))


@router.get("/events/{event_id}/studies")
def studies(visit: Reader, event_id: str) -> list[StudyView]:
    """The census crop or embedding that the camera sent for each animal."""
    return list_studies(visit.connection, visit.viewer().find(event_id))


@router.post("/events/{event_id}/reviews", status_code=204)
def review(visit: Admin, event_id: str, review: Review) -> None:
    """Keep, correct or discard an event, or withdraw what was said of it."""
    number = visit.viewer().find(event_id)
    with visit.station.store.write() as connection:
        changes.add_review(connection, number, review, visit.user.name)


@router.post("/events/{event_id}/requests", status_code=204)
def request_picture(visit: Admin, event_id: str, wanted: PictureRequest) -> None:
    """Ask the camera for a picture, at its next contact."""
    number, form = visit.viewer().find(event_id), Form[wanted.form.upper()]
    with visit.station.store.write() as connection:
        changes.ask_for_picture(connection, number, form, wanted.people, visit.user.name)


@router.get("/pictures/{number}", response_class=Response)
def picture(visit: Reader, number: Number) -> Response:
    """A JPEG. One that may show a person is for admins alone."""
    owner = visit.connection.scalars(select(pictures.c.event).filter_by(id=number)).all()
    if not any(each.id == number for view in visit.viewer().views(owner) for each in view.pictures):
        raise changes.NotFoundError(f"there is no picture {number} for you")
    return Response(read_jpeg(visit.connection, number), media_type="image/jpeg")


@router.get("/deployments")
def deployments(visit: Reader) -> list[listings.DeploymentView]:
    """Where each camera stood, and when."""
    return listings.list_placed(visit.connection, visit.disclosure)


@router.post("/deployments")
def add_deployment(visit: Admin, form: DeploymentForm) -> Changed:
    """Add a deployment, or replace the one with the same camera and start."""
    return _save_deployment(visit, form, None)


async def _body(request: Request) -> bytes:
    return await request.body()


@router.post("/deployments/import")
def import_deployments(visit: Admin, body: Annotated[bytes, Depends(_body)]) -> Changed:
    """The same for each row of a CSV file, which is the request's body: all, or none."""
    try:
        text = body.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise TraplineError("the file is not UTF-8 text: save it as CSV UTF-8") from None
    given = read_sheet(text, "the file", visit.station.settings.project.zone)
    with visit.station.store.write() as connection:
        return Changed(changes.save_deployments(connection, given))


@router.put("/deployments/{number}")
def change_deployment(visit: Admin, number: Number, form: DeploymentForm) -> Changed:
    """Change a deployment."""
    return _save_deployment(visit, form, number)


@router.delete("/deployments/{number}", status_code=204)
def delete_deployment(visit: Admin, number: Number) -> None:
    """Delete a deployment. Its events stay."""
    with visit.station.store.write() as connection:
        changes.delete_deployment(connection, number)


@router.get("/cameras/{name}/corrections")
def corrections(visit: Reader, name: str) -> list[listings.CorrectionView]:
    """A camera's clock corrections, undone ones too."""
    return listings.list_corrections(visit.connection, name)


@router.post("/cameras/{name}/corrections")
def correct_clock(visit: Admin, name: str, form: CorrectionForm) -> dict[str, int]:
    """Shift events from `first` to `last` on the camera's clock, which `showed` a wrong time."""
    with visit.station.store.write() as connection:
        facts = form.showed, form.really, (form.first, form.last), visit.user.name
        return {"id": changes.correct_clock(connection, name, *facts)}


@router.delete("/corrections/{number}", status_code=204)
def undo_correction(visit: Admin, number: Number) -> None:
    """Undo a clock correction."""
    with visit.station.store.write() as connection:
        changes.undo_correction(connection, number)


@router.get("/ecology")
def ecology(visit: Reader, scope: Annotated[Scope, Query()]) -> Survey:
    """Effort, rates, activity and diversity, in all and by species and site."""
    snapshot = visit.station.ledger.snapshot(visit.connection)
    return survey(snapshot, list_taxa(visit.connection), scope)


@router.get("/ecology/histories")
def detection_histories(visit: Reader, scope: Annotated[HistoryScope, Query()]) -> Histories:
    """One species' detection history at each site."""
    snapshot = visit.station.ledger.snapshot(visit.connection)
    return histories(snapshot, list_taxa(visit.connection), scope)


@router.get("/ecology/histories.csv", response_class=Response)
def histories_sheet(visit: Reader, scope: Annotated[HistoryScope, Query()]) -> Response:
    """The same, for unmarked and its like."""
    return Response(
        sheets.histories_sheet(detection_histories(visit, scope)), media_type="text/csv"
    )


@router.get("/ecology/{table}.csv", response_class=Response)
def ecology_sheet(
    visit: Reader, table: Literal["species", "sites"], scope: Annotated[Scope, Query()]
) -> Response:
    """The figures by species, or by site."""
    write = sheets.species_sheet if table == "species" else sheets.sites_sheet
    return Response(write(ecology(visit, scope)), media_type="text/csv")


@router.get("/alerts")
def alerts(visit: Reader, limit: Limit = 100) -> list[AlertView]:
    """The latest alerts."""
    return list_alerts(visit.connection, limit)


@router.get("/rejects")
def rejects(visit: Admin, limit: Limit = 100) -> list[listings.RejectView]:
    """The latest messages that were kept aside, each with its cause."""
    return listings.list_rejects(visit.connection, limit)


@router.get("/exports/{format}", response_class=FileResponse)
def export(
    visit: Reader,
    format: Literal["csv", "camtrap-dp", "megadetector", "coco", "dataset", "sightings"],
    exact_positions: bool = False,
    people: bool = False,
) -> FileResponse:
    """Every event, as a file. Only an admin may ask for exact positions or pictures of people."""
    if (exact_positions or people) and not visit.user.is_admin:
        raise HTTPException(403, "only an admin may export exact positions or pictures of people")
    project = visit.station.settings.project
    disclosure = Disclosure(project.coarse_degrees, exact_positions, people)

    def write(path: Path) -> dict[str, str]:
        done = exports.export(visit.station.store, format, path, disclosure, project)
        return {"x-left-out": "; ".join(f"{count} {why}" for why, count in done.left_out.items())}

    return download(f"trapline-{format}{exports.FORMATS[format][1]}", write)


def _save_deployment(visit: Visit, form: DeploymentForm, number: int | None) -> Changed:
    cells = {name: str(value) for name, value in form.model_dump(exclude_none=True).items()}
    row = row_of("this deployment", list(cells), [cell.strip() for cell in cells.values()])
    deployment = replace(read_row(row, visit.station.settings.project.zone), id=number)
    with visit.station.store.write() as connection:
        return Changed(changes.save_deployments(connection, [(row.place, deployment)]))
