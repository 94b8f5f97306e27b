"""Alembic runs this, on the connection that `Store` gives it."""

from alembic import context

from trapline_station.database.tables import metadata

context.configure(
    context.config.attributes["connection"], target_metadata=metadata, render_as_batch=True
)
context.run_migrations()
