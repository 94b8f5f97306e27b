import pytest

from support.postgres import Postgres
from support.stations import Base, Sender


@pytest.fixture(scope="session")
def postgres():
    yield (server := Postgres())
    server.close()


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """Its URL, or None for SQLite."""
    return request.getfixturevalue("postgres").new_database() if request.param != "sqlite" else None


@pytest.fixture
def stopped_base(tmp_path, database, broker):
    yield (base := Base(tmp_path / "station", database, broker))
    base.stop()


@pytest.fixture
def base(stopped_base):
    return stopped_base.start()


@pytest.fixture
def spy(broker):
    return broker.watch()


@pytest.fixture
def ridge(spy):
    return Sender(spy)
