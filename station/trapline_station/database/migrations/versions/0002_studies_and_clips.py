"""Census crops and embeddings from cameras, and clips in which animals are followed."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    number = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
    op.create_table(
        "studies",
        sa.Column("event", sa.BigInteger(), sa.ForeignKey("events.id"), primary_key=True),
        sa.Column("track", sa.Integer(), primary_key=True),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("viewpoint", sa.Text()),
        sa.Column("embedding", sa.LargeBinary()),
    )
    op.create_table(
        "clips",
        sa.Column("id", number, primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("made", sa.BigInteger(), nullable=False),
        sa.Column("width", sa.Integer(), nullable=False),
        sa.Column("height", sa.Integer(), nullable=False),
    )
    op.create_table(
        "clip_frames",
        sa.Column("clip", sa.BigInteger(), sa.ForeignKey("clips.id"), primary_key=True),
        sa.Column("frame", sa.Integer(), primary_key=True),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("found", sa.Text(), nullable=False),
        sa.Column("jpeg", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "clip_steps",
        sa.Column("id", number, primary_key=True),
        sa.Column("clip", sa.BigInteger(), sa.ForeignKey("clips.id"), nullable=False),
        sa.Column("author", sa.Text(), nullable=False),
        sa.Column("made", sa.BigInteger(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
    )
    op.create_index("ix_clip_steps_clip", "clip_steps", ["clip"])
