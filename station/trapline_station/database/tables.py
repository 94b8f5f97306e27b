"""The tables. Times are whole seconds since 1970: in UTC, or on a clock where the name says so.

A change here needs a migration, and a test holds the two together.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    true,
)

metadata = MetaData()


def _id() -> Column[int]:
    # SQLite numbers rows by itself only under the name INTEGER.
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _needed(name: str, kind: Any, default: object = None) -> Column[Any]:
    return Column(name, kind, nullable=False, default=default)


def _event() -> Column[int]:
    return Column("event", BigInteger, ForeignKey("events.id"), nullable=False, index=True)


station = Table("station", metadata, _key("name", Text), _needed("value", Text))

cameras = Table(
    "cameras",
    metadata,
    _key("name", Text),
    _needed("version", BigInteger, 0),  # rises with each change to its observations or effort
    _needed("events", BigInteger, 0),
    _needed("rejected", BigInteger, 0),
    _needed("has_cards", Boolean, False),
    _needed("wishes_changed", Boolean, False),
    _needed("silent", Boolean, False),
    _needed("battery_low", Boolean, False),
    Column("last_heard", BigInteger),
    Column("contact_every", BigInteger),
    Column("due", BigInteger),
    Column("epoch", Integer),
    Column("heartbeat", LargeBinary),
)

journals = Table(
    "journals",
    metadata,
    _key("camera", Text),
    _key("epoch", Integer),
    _needed("complete", BigInteger, 0),  # every event up to it is stored or gone
    _needed("stints", BigInteger, 0),
)

losses = Table(
    "losses",
    metadata,
    _key("camera", Text),
    _key("epoch", Integer),
    _key("first", BigInteger),
    _needed("last", BigInteger),
)

events = Table(  # what the camera said, which nothing changes
    "events",
    metadata,
    _id(),
    _needed("camera", Text),
    _needed("epoch", Integer),
    _needed("sequence", BigInteger),
    _needed("received", BigInteger),
    _needed("from_card", Boolean),
    Column("camera_time", BigInteger),
    _needed("record", Text),
    UniqueConstraint("camera", "epoch", "sequence", name="events_identity"),
    Index("events_by_camera_time", "camera", "camera_time"),
)

names = Table(
    "names",
    metadata,
    _key("camera", Text),
    _key("bundle", Text),
    _key("taxon", Integer),
    _needed("name", Text),
)

taxa = Table(
    "taxa", metadata, _key("name", Text), _needed("scientific_name", Text), _needed("rank", Text)
)

observations = (
    Table(  # derived: each event after its review, its clock correction and its deployment
        "observations",
        metadata,
        _key("event", BigInteger),
        _key("ordinal", Integer),
        _needed("camera", Text),
        Column("deployment", BigInteger),
        _needed("kind", Integer),  # 0 for an event that was discarded
        Column("species", Text),
        _needed("awaits_name", Boolean),
        _needed("count", BigInteger),
        Column("confidence", Double),
        Column("viewpoint", Text),
        _needed("reviewed", Boolean),
        Column("local_time", BigInteger),
        Column("utc_offset", Integer),
        _needed("duration", BigInteger),
        _needed("badly_timed", Boolean),
        Index("observations_by_camera", "camera", "event"),
        Index("observations_by_species", "species", "event"),
        Index("observations_by_kind", "kind", "reviewed", "event"),
        Index("observations_by_time", "local_time", "event"),
        Index("observations_awaiting", "awaits_name", "camera"),
        sqlite_with_rowid=False,
    )
)

stints = Table(
    "stints",
    metadata,
    _key("camera", Text),
    _key("epoch", Integer),
    _key("number", BigInteger),
    _needed("duty", Integer),
    _needed("start", BigInteger),
    _needed("seconds", BigInteger),
    _needed("time_trusted", Boolean),
)

deployments = Table(
    "deployments",
    metadata,
    _id(),
    _needed("camera", Text),
    _needed("place", Text),
    _needed("latitude", Double),
    _needed("longitude", Double),
    _needed("zone", Text),
    _needed("start", BigInteger),
    Column("end", BigInteger),
    Index("deployments_by_camera", "camera"),
)

corrections = Table(
    "corrections",
    metadata,
    _id(),
    _needed("camera", Text),
    _needed("shift", BigInteger),
    Column("first_camera_time", BigInteger),
    Column("last_camera_time", BigInteger),
    _needed("author", Text),
    _needed("made", BigInteger),
    Column("undone", BigInteger),
)

reviews = Table(  # only ever added to; the latest counts
    "reviews",
    metadata,
    _id(),
    _event(),
    _needed("author", Text),
    _needed("made", BigInteger),
    _needed("content", Text),
)

pictures = Table(
    "pictures",
    metadata,
    _id(),
    _event(),
    _needed("name", Text),  # "thumbnail", "crop", or a file's name on its card
    _needed("is_crop", Boolean),
    _needed("width", Integer),
    _needed("height", Integer),
    _needed("may_show_person", Boolean),
    _needed("marks", Text),
    _needed("jpeg", LargeBinary),
)

wishes = Table(
    "wishes",
    metadata,
    _id(),
    _event(),
    _needed("camera", Text),
    _needed("ticket", Integer),
    _needed("form", Integer),
    _needed("people", Boolean),
    _needed("author", Text),
    _needed("made", BigInteger),
    _needed("heartbeats", Integer, 0),  # since its ticket was issued
    Column("outcome", Integer),
    Index("wishes_by_camera", "camera", "outcome"),
)

parts = Table(
    "parts",
    metadata,
    _key("camera", Text),
    _key("checksum", BigInteger),
    _key("number", Integer),
    _needed("received", BigInteger),
    _needed("data", LargeBinary),
)

rejects = Table(
    "rejects",
    metadata,
    _id(),
    _needed("digest", Text),
    _needed("topic", Text),
    _needed("received", BigInteger),
    _needed("cause", Text),
    _needed("payload", LargeBinary),
    UniqueConstraint("digest", name="rejects_digest"),
)

alerts = Table(
    "alerts",
    metadata,
    _id(),
    _needed("camera", Text),
    _needed("subject", Text),
    _needed("text", Text),
    _needed("made", BigInteger),
    Column("event", BigInteger),
    Column("preview_of", Integer),
    _needed("repeats", BigInteger, 0),
    _needed("queued", Boolean, False),
    Index("alerts_by_subject", "camera", "subject", "id"),
    Index("alerts_unqueued", "queued"),
)

deliveries = Table(  # those that are still owed
    "deliveries", metadata, _key("destination", Text), _key("alert", BigInteger)
)

users = Table(
    "users", metadata, _key("name", Text), _needed("role", Text), _needed("password_hash", Text)
)

logins = Table(
    "logins",
    metadata,
    _key("token_hash", Text),
    _needed("name", Text),
    Column("expires", BigInteger),
)

studies = Table(  # a crop is among the event's pictures, named after its track
    "studies",
    metadata,
    Column("event", BigInteger, ForeignKey("events.id"), primary_key=True),
    _key("track", Integer),
    _needed("label", Text),
    Column("viewpoint", Text),
    Column("embedding", LargeBinary),
    Column("beside", Text, nullable=False, server_default="[]"),
    Column("waiting", Boolean, nullable=False, server_default=true()),  # to become a sighting
    Index("studies_waiting", "waiting", "event", "track"),
)

clips = Table(
    "clips",
    metadata,
    _id(),
    _needed("name", Text),
    _needed("author", Text),
    _needed("made", BigInteger),
    _needed("width", Integer),
    _needed("height", Integer),
)

clip_frames = Table(
    "clip_frames",
    metadata,
    Column("clip", BigInteger, ForeignKey("clips.id"), primary_key=True),
    _key("frame", Integer),
    _needed("number", Integer),  # in the video, of which only some frames are kept
    _needed("found", Text),
    _needed("jpeg", LargeBinary),
)

clip_steps = Table(  # only ever added to
    "clip_steps",
    metadata,
    _id(),
    Column("clip", BigInteger, ForeignKey("clips.id"), nullable=False, index=True),
    _needed("author", Text),
    _needed("made", BigInteger),
    _needed("content", Text),
)

photographs = Table(  # uploaded; only their animals' crops are kept
    "photographs",
    metadata,
    _id(),
    _needed("name", Text),
    _needed("digest", Text),
    _needed("author", Text),
    _needed("made", BigInteger),
    Column("local_time", BigInteger),
    Column("latitude", Double),
    Column("longitude", Double),
    UniqueConstraint("digest", name="photographs_digest"),
)

individuals = Table("individuals", metadata, _id(), Column("name", Text))  # also merged ones

sightings = Table(  # one view of one animal, from a study or a photograph
    "sightings",
    metadata,
    _id(),
    Column("event", BigInteger, ForeignKey("events.id"), index=True),
    Column("photograph", BigInteger, ForeignKey("photographs.id"), index=True),
    Column("individual", BigInteger, index=True),
    Column("history", Text),  # each individual that it has been of
    Column("waiting", Boolean, nullable=False, index=True),  # for the catalogue to see it
    Column("flaw", Text, index=True),
    Column("species", Text),
    Column("flank", Text),
    _needed("guessed", Boolean),
    Column("track", Text),
    _needed("beside", Text),
    _needed("near_person", Boolean, False),
    Column("embedding", LargeBinary),
    Column("marks", LargeBinary),
    Column("jpeg", LargeBinary),  # of a photograph's; a study's is among its event's pictures
)

pairs = Table(  # of sightings that were compared
    "pairs",
    metadata,
    _key("first", BigInteger),
    _key("second", BigInteger),
    _needed("evidence", Text),
)

decisions = Table(  # none is ever deleted
    "decisions",
    metadata,
    _id(),
    _needed("author", Text),
    _needed("made", BigInteger),
    _needed("content", Text),
    Column("undone", BigInteger),
    Column("undone_by", Text),
)
