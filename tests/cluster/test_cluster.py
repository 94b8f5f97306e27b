"""`run --cluster`, on real Dask processes on this computer."""

import json
import os
import re
import signal
import sqlite3
from contextlib import closing

import pytest
from distributed import Client, LocalCluster

from support.brokers import eventually
from support.clips import crossing
from support.command import refusal, start, trapline
from support.toys import paint_visits


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    for camera in range(8):
        paint_visits(folder / f"camera{camera}", 60, first=7 * camera)
    (folder / "camera2/empty.jpg").touch()
    (folder / "camera3/torn.jpg").write_bytes((folder / "camera0/IMG_0000.JPG").read_bytes()[:2000])
    crossing(folder / "camera5/clip.avi")
    return folder


def results(path):
    """But for what is new in each journal and each run."""
    content = json.loads(re.sub(r'("event_id": "cam)\W\w+', r"\1", path.read_text()))
    del content["info"]["detection_completion_time"]
    return content


def stored(state, query):
    with closing(sqlite3.connect(next(state.glob("*.sqlite")))) as database:
        return database.execute(query).fetchall()


def test_it_equals_one_process_through_a_lost_worker_and_a_restart(archive, toy_bundle, tmp_path):
    def options(name):
        places = "--state", tmp_path / name, "--output", tmp_path / f"{name}.json"
        return "run", archive, "--bundle", toy_bundle, "--device", "cam", *places

    trapline(*options("alone"))
    trapline(*options("local"), "--cluster", 2)
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **local) as cluster, Client(cluster) as client:
        spread = *options("spread"), "--cluster", cluster.scheduler_address
        pids = client.run(os.getpid)
        with start(*spread) as first:
            busy = eventually(
                lambda: [each for each, tasks in client.processing().items() if tasks]
            )
            os.kill(pids[busy[0]], signal.SIGKILL)
            eventually(lambda: stored(tmp_path / "spread", "SELECT 1 FROM events LIMIT 1"))
            first.kill()
        [(done,)] = stored(tmp_path / "spread", "SELECT count(*) FROM events")
        assert done % 60 == 0  # whole cameras
        assert "read by an earlier run" in trapline(*spread)
    alone = results(tmp_path / "alone.json")
    assert sum("failure" in each for each in alone["images"]) == 2
    for name in ("local", "spread"):
        assert results(tmp_path / f"{name}.json") == alone
        for table in ("events", "scenes"):
            query = f"SELECT * FROM {table} ORDER BY 1, 2"
            assert stored(tmp_path / name, query) == stored(tmp_path / "alone", query)


def test_what_is_no_cluster_is_refused(archive, toy_bundle):
    run = "run", archive, "--bundle", toy_bundle, "--cluster"
    assert "not a number of processes" in refusal(*run, "many")
    assert "read once" in refusal(*run, 2, "--watch")
