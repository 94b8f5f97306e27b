"""Each camera's release and state, and how far a rollout has got."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from typing import cast

from trapline_deploy.authority import RENEW_WITHIN, read_certificate
from trapline_deploy.depot import PULSE
from trapline_deploy.folder import Fleet
from trapline_deploy.ledger import Ledger, LogBook, Word, running
from trapline_deploy.rollouts import is_done, progress_on
from trapline_deploy.server import certificate_of
from trapline_edge.device.updates.protocol import Stage
from trapline_edge.errors import TraplineError
from trapline_edge.reports.wording import printable
from trapline_edge.telemetry import wire
from trapline_edge.telemetry.messages import Health, Heartbeat

_GRACE = 300
NO_DEPOT = "the depot is not running, or cannot reach the broker: start `trapline fleet serve`"


@dataclass(frozen=True)
class CameraStatus:
    name: str
    release: int | None
    update: str
    contact: str
    battery: int | None
    faults: list[str]
    certificate_until: date | None


def depot_is_alive(book: LogBook) -> bool:
    return abs(time.time() - book.alive) < 4 * PULSE


def camera_statuses(fleet: Fleet) -> list[CameraStatus]:
    ledger, book, statuses = fleet.ledger(), fleet.log_book(), []
    for name in fleet.inventory.cameras:
        word, now, path = book.of(name), running(ledger, book, name), certificate_of(fleet, name)
        beat = word.heartbeat and cast(Heartbeat, wire.decode(bytes.fromhex(word.heartbeat)))
        health = beat.health if beat else Health()
        until = read_certificate(path).not_valid_after_utc.date() if path.exists() else None
        facts = (
            describe_update(ledger, book, name),
            _contact(word),
            health.battery,
            health.faults.words,
        )
        statuses.append(CameraStatus(name, now.release if now else None, *facts, until))
    return statuses


def table(cameras: list[CameraStatus]) -> list[str]:
    rows = [["Camera", "Release", "Update", "Contact", "Battery", "Faults"]]
    for each in cameras:
        ending = each.certificate_until and each.certificate_until - date.today() < RENEW_WITHIN
        faults = each.faults + [f"its certificate ends on {each.certificate_until}"] * bool(ending)
        battery = "" if each.battery is None else f"{each.battery}%"
        facts = [str(each.release or ""), each.update, each.contact, battery, ", ".join(faults)]
        rows.append([each.name, *facts])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def describe_update(ledger: Ledger, book: LogBook, camera: str) -> str:
    if camera in ledger.revoked:
        return "revoked"
    if not (now := running(ledger, book, camera)):
        return "not provisioned"
    plan, told = ledger.rollout, book.of(camera).assigned
    planned = next((wave[camera] for wave in plan.waves if camera in wave), 0) if plan else 0
    if not (due := ledger.issued(camera, max(planned, told or 0))) or due.serial <= now.serial:
        latest = ledger.releases[-1].cameras.get(camera, {})
        return "up to date" if latest.items() <= now.parts.items() else "behind the latest release"
    progress, release = progress_on(ledger, book, camera, due.serial), f"release {due.release}"
    if progress and progress.stage in (Stage.FAILED, Stage.REFUSED):
        return printable(f"{release} {progress.stage.name.lower()}: {progress.cause}")
    if told != due.serial:
        return f"{release} {'is held back' if book.halted else 'waits its turn'}"
    if not progress:
        return f"{release} waits for its next contact"
    words = {
        Stage.FETCHING: f"is being fetched, {progress.percent}%",
        Stage.WAITING: f"waits {printable(progress.cause)}",
        Stage.PREPARING: "is being built and tested",
    }
    return f"{release} {words.get(progress.stage, 'is on trial')}"


def describe_rollout(ledger: Ledger, book: LogBook) -> str | None:
    if not (plan := ledger.rollout):
        return None
    done = [is_done(ledger, book, *each) for wave in plan.waves for each in wave.items()]
    what = f"The rollout of release {plan.release}" if plan.release else "The rollback"
    if book.rollout == plan.number and book.halted:
        return printable(f"{what} {'halted' if plan.cautious else 'had trouble'} at {book.halted}.")
    return f"{what} has reached {sum(done)} of {len(done)} cameras."


def follow_rollout(fleet: Fleet, number: int, seconds: float, say: Callable[[str], None]) -> None:
    """Until it is complete or the time is up. Raises TraplineError if it halts."""
    began, said = time.monotonic(), dict[str, str]()
    while True:
        ledger, book = fleet.ledger(), fleet.log_book()
        if not (plan := ledger.rollout) or plan.number != number:
            raise TraplineError("another rollout has taken this one's place")
        orders = [each for wave in plan.waves for each in wave.items()]
        if taken_up := book.rollout == number:
            for camera, _ in orders:
                if said.get(camera) != (state := describe_update(ledger, book, camera)):
                    said[camera] = state
                    say(f"{camera}: {state}")
        if taken_up and book.halted:
            raise TraplineError(str(describe_rollout(ledger, book)))
        if all(is_done(ledger, book, *each) for each in orders):
            return say(str(describe_rollout(ledger, book)))
        waited = time.monotonic() - began
        if waited > min(seconds, 2 * PULSE) and not depot_is_alive(book):
            raise TraplineError(f"the rollout is planned, but {NO_DEPOT}")
        if waited >= seconds:
            return say(f"{describe_rollout(ledger, book)} The depot goes on with it.")
        time.sleep(0.2)


def _contact(word: Word) -> str:
    if not word.heard:
        return "never heard"
    heard, due = (
        f"heard {datetime.fromtimestamp(word.heard):%Y-%m-%d %H:%M}",
        word.heard + word.next_contact,
    )
    if not word.next_contact:
        return f"{heard}, stopped"
    overdue = time.time() > due + _GRACE
    return (
        f"{heard}, {'overdue' if overdue else f'due by {datetime.fromtimestamp(due):%d %b %H:%M}'}"
    )
