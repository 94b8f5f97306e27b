"""The catalogue of individuals."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.add_column("studies", sa.Column("beside", sa.Text(), nullable=False, server_default="[]"))
    op.add_column(
        "studies", sa.Column("waiting", sa.Boolean(), nullable=False, server_default=sa.true())
    )
    op.create_index("studies_waiting", "studies", ["waiting", "event", "track"])
    op.create_table(
        "photographs",
        sa.Column("id", number, primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("made", sa.BigInteger(), nullable=False),
        sa.Column("local_time", sa.BigInteger()),
        sa.Column("latitude", sa.Double()),
        sa.Column("longitude", sa.Double()),
        sa.UniqueConstraint("digest", name="photographs_digest"),
    )
    op.create_table(
        "individuals", sa.Column("id", number, primary_key=True), sa.Column("name", sa.Text())
    )
    op.create_table(
        "sightings",
        sa.Column("id", number, primary_key=True),
        sa.Column("event", sa.BigInteger(), sa.ForeignKey("events.id")),
        sa.Column("photograph", sa.BigInteger(), sa.ForeignKey("photographs.id")),
        sa.Column("individual", sa.BigInteger()),
        sa.Column("history", sa.Text()),
        sa.Column("waiting", sa.Boolean(), nullable=False),
        sa.Column("flaw", sa.Text()),
        sa.Column("species", sa.Text()),
        sa.Column("flank", sa.Text()),
        sa.Column("guessed", sa.Boolean(), nullable=False),
        sa.Column("track", sa.Text()),
        sa.Column("beside", sa.Text(), nullable=False),
        sa.Column("near_person", sa.Boolean(), nullable=False),
        sa.Column("embedding", sa.LargeBinary()),
        sa.Column("marks", sa.LargeBinary()),
        sa.Column("jpeg", sa.LargeBinary()),
    )
    for column in ("event", "photograph", "individual", "waiting", "flaw"):
        op.create_index(f"ix_sightings_{column}", "sightings", [column])
    op.create_table(
        "pairs",
        sa.Column("first", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("second", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("evidence", sa.Text(), nullable=False),
    )
    op.create_table(
        "decisions",
        sa.Column("id", number, primary_key=True),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("made", sa.BigInteger(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.Column("undone", sa.BigInteger()),
        sa.Column("undone_by", sa.Text()),
    )
