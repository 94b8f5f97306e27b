"""Provisioning several boards side by side."""

import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed

from trapline_deploy.board import Outcome, provision_board
from trapline_deploy.folder import Fleet
from trapline_deploy.ledger import Issued, running
from trapline_deploy.releases import find_release, issue_order, make_release
from trapline_deploy.server import admitted, set_up
from trapline_edge.errors import TraplineError

_AT_ONCE = 8


def prepare_orders(fleet: Fleet, words: Sequence[str], number: int | None) -> dict[str, Issued]:
    """Of that release. By default a camera keeps its own, since only a rollout has canaries, and
    a new one gets the inventory as it stands."""
    with fleet.changing() as ledger:
        set_up(fleet, ledger)
        if not (cameras := admitted(fleet, ledger, words)):
            raise TraplineError("there is no such camera that has not been revoked")
        book, orders, latest = fleet.log_book(), {}, None
        for name in cameras:
            if chosen := number or ((now := running(ledger, book, name)) and now.release):
                release = find_release(ledger, chosen)
            else:
                release = latest = latest or make_release(fleet, ledger, None, "for provisioning")
            orders[name] = issue_order(fleet, ledger, book, release, name)
        return orders


def note_installed(fleet: Fleet, camera: str, serial: int) -> None:
    with fleet.changing() as ledger:
        if issued := ledger.issued(camera, serial):
            issued.provisioned = True


def provision(
    fleet: Fleet, words: Sequence[str], number: int | None, dry_run: bool
) -> Iterator[Outcome]:
    orders = prepare_orders(fleet, words, number)
    with ProcessPoolExecutor(_AT_ONCE, multiprocessing.get_context("spawn")) as pool:
        jobs = {
            pool.submit(provision_board, fleet.root, *each, dry_run): each[0]
            for each in orders.items()
        }
        for job in as_completed(jobs):
            error, camera = job.exception(), jobs[job]
            outcome = Outcome(camera, failure=repr(error)) if error else job.result()
            if outcome.installed:
                note_installed(fleet, camera, orders[camera].serial)
            yield outcome
