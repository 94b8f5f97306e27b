import re
import subprocess

import pytest
from sqlalchemy import select

from support.command import PROGRAM, refusal, trapline
from trapline_station.database.tables import logins, users
from trapline_station.records.accounts import remove_user, set_user
from trapline_station.settings import TEMPLATE, StationSettings, load_station_settings
from trapline_station.web import api, individuals

PASSWORD = "correct horse"
OWN = {"sec-fetch-site": "same-origin"}


@pytest.fixture
def guarded(base, ridge):
    """A fox, a deer that may be a person, and a person, each with a picture."""
    base.deploy()
    base.sent = [ridge.send(what) for what in ("red fox", "deer", "person")]
    for sequence in (1, 2, 3):
        ridge.send_picture(sequence, person=sequence == 2)
    ridge.receipt()
    with base.store.write() as connection:
        for role in ("viewer", "admin"):
            set_user(connection, role, role, PASSWORD)
    return base


def log_in(base, name, password=PASSWORD, **fields):
    return base.http.post(
        "/login", data={"name": name, "password": password, **fields}, headers=OWN
    )


def routes(base, changing):
    values = {
        "name": "ridge",
        "event_id": base.sent[0],
        "number": 1,
        "table": "sites",
        "format": "csv",
        "first": 1,
        "second": 2,
    }
    every = [*api.router.routes, *individuals.router.routes]
    found = [(*route.methods, route.path.format(**values)) for route in every]
    return [(method, path) for method, path in found if (method != "GET") == changing]


def pages(base):
    fixed = ["", "events", "ecology", "deployments", "alerts", "exports", "cameras/ridge"]
    fixed += ["individuals", "census"]
    return [f"/{page}" for page in (*fixed, *(f"events/{each}" for each in base.sent))]


def test_beyond_loopback_it_needs_an_admin(stopped_base):
    serve = ["station", "serve", *stopped_base.options, "--host", "0.0.0.0"]
    assert "needs logins" in refusal(*serve)
    add = [PROGRAM, "station", "user", "add", "ana", *stopped_base.options]
    subprocess.run(add, input=PASSWORD, text=True, check=True)
    assert "needs logins" in refusal(*serve)
    short = subprocess.run(add, input="short\n", text=True, capture_output=True)
    assert "at least 8 characters" in short.stderr
    assert trapline("station", "user", "list", *stopped_base.options) == "ana viewer\n"


def test_without_a_login_nothing_is_shown_or_changed(guarded):
    for method, path in routes(guarded, False) + routes(guarded, True):
        assert guarded.http.request(method, path).status_code == 401, path
    for page in [*pages(guarded), "/review", "/ecology/histories"]:
        assert guarded.http.get(page).headers["location"].startswith("/login?to="), page


def test_a_viewer_changes_nothing_and_sees_no_exact_place_and_no_person(guarded):
    log_in(guarded, "viewer")
    for method, path in routes(guarded, True):
        assert guarded.http.request(method, path, json={}, headers=OWN).status_code == 403, path
    for path in pages(guarded) + [path for _, path in routes(guarded, False)]:
        text = guarded.http.get(path).text
        assert not re.search(r"1\.28|36\.81", text), path
    assert "coarsened" in guarded.http.get("/").text
    assert guarded.get("deployments")[0]["position"]["coarsened"]
    assert [guarded.http.get(f"/api/pictures/{n}").status_code for n in (1, 2, 3)] == [
        200,
        404,
        404,
    ]
    for choice in ("exact_positions", "people"):
        assert guarded.http.get(f"/api/exports/csv?{choice}=true").status_code == 403

    log_in(guarded, "admin")
    assert "1.28637" not in guarded.http.get("/api/exports/csv").text
    assert "1.28637" in guarded.http.get("/api/exports/csv?exact_positions=true").text
    looked = {"verdict": "keep", "pictures": [2]}
    guarded.http.post(f"/api/events/{guarded.sent[1]}/reviews", json=looked, headers=OWN)
    log_in(guarded, "viewer")
    assert guarded.http.get("/api/pictures/2").is_success


def test_another_site_cannot_use_a_login(guarded):
    cookie = log_in(guarded, "admin").headers["set-cookie"].lower()
    assert "httponly" in cookie
    assert "samesite=lax" in cookie
    foreign = [
        {},
        {"origin": "http://example.org"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site"},
    ]
    for headers in foreign:
        assert guarded.http.delete("/api/deployments/1", headers=headers).status_code == 403
    assert guarded.http.delete("/api/deployments/1", headers={"origin": guarded.url}).is_success
    for elsewhere in ("//example.org", "https://example.org", "/\\example.org"):
        assert log_in(guarded, "admin", to=elsewhere).headers["location"] == "/"


def test_with_no_users_it_serves_only_this_computer(base):
    assert base.http.get("/api/cameras").is_success
    for headers in ({"host": "rebound.example.org"}, {"x-forwarded-for": "192.0.2.1"}):
        assert base.http.get("/api/cameras", headers=headers).status_code == 403
    assert (
        base.http.post("/api/deployments", headers={"origin": "http://example.org"}).status_code
        == 403
    )
    assert base.http.post("/api/deployments/import", content=bytes(5_000_001)).status_code == 413


def test_secrets_are_hashed_and_logins_end(guarded):
    token = trapline("station", "user", "token", "admin", *guarded.options).strip()
    bearer = {"authorization": f"Bearer {token}"}
    assert guarded.http.delete("/api/deployments/1", headers=bearer).is_success
    cookies = dict(log_in(guarded, "viewer").cookies)
    with guarded.store.read() as connection:
        stored = str([connection.execute(select(table)).all() for table in (users, logins)])
    assert "$argon2id$" in stored
    assert not any(secret in stored for secret in (PASSWORD, token, *cookies.values()))
    guarded.http.post("/logout", headers=OWN)
    guarded.http.cookies = cookies
    assert guarded.http.get("/api/cameras").status_code == 401
    with guarded.store.write() as connection:
        remove_user(connection, "admin")
    assert guarded.http.get("/api/cameras", headers=bearer).status_code == 401


def test_guessing_is_shut_out(guarded):
    assert [log_in(guarded, "admin", "guess").status_code for _ in range(11)] == [401] * 10 + [429]
    assert log_in(guarded, "admin").status_code == 429
    assert log_in(guarded, "viewer").status_code == 303


@pytest.mark.parametrize(
    "path",
    [
        "/api/events?first_day=yesterday",
        "/api/events?camera=%00",
        "/api/events?before=9999999999999999999999_1",
        "/api/events/ridge-abc123-99999999999999999999",
        "/api/pictures/99999999999999999999",
        "/api/ecology/histories?species=%00",
        "/api/ecology/histories?species=animal&first_day=1900-01-01&last_day=2200-01-01",
        "/cameras/%00",
        "/events/%3Cscript%3E",
    ],
)
def test_a_bad_request_is_refused_with_its_cause(base, path):
    response = base.http.get(path)
    assert response.status_code in (404, 422)
    assert "<script>" not in response.text


def test_the_settings_template_is_true(tmp_path):
    table = comment = previous = ""
    for line in TEMPLATE.read_text().splitlines():
        if line.startswith("["):
            table = line.strip("[]") + "."
        elif not re.match(r"#\w+ = ", line):
            comment = comment + line if previous.startswith("# ") else line
        elif "example" not in comment:
            (tmp_path / "station.toml").write_text(table + line[1:])
            assert (
                load_station_settings(tmp_path, {}).model_dump() == StationSettings().model_dump()
            )
        previous = line
    (tmp_path / "station.toml").write_text(re.sub(r"(?m)^#(?=\w+ = )", "", TEMPLATE.read_text()))
    assert load_station_settings(tmp_path, {}).alerts.species
