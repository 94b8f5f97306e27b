import os
from contextlib import ExitStack, closing

import pytest

from support.fleets import LocalFleet


@pytest.fixture(autouse=True)
def _usual_umask():
    """Opening a fleet narrows this process's."""
    usual = os.umask(0o022)
    yield
    os.umask(usual)


@pytest.fixture
def make_fleet(tmp_path, toy_bundle):
    with ExitStack() as stack:
        yield lambda *names: stack.enter_context(closing(LocalFleet(tmp_path, toy_bundle, names)))
