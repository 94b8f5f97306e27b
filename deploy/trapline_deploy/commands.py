"""`trapline fleet`."""

import json
import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

import click

from trapline_edge.commands import options
from trapline_edge.errors import TraplineError
from trapline_edge.reports.wording import counted, printable

if TYPE_CHECKING:
    from trapline_deploy.folder import Fleet


def _open(_context: object, _option: object, root: Path) -> "Fleet":
    from trapline_deploy.folder import Fleet

    return Fleet(root)


in_fleet = click.option(
    "--fleet", type=options.PATH, default=".", metavar="DIR", callback=_open, help="[default: here]"
)
which = click.argument("cameras", nargs=-1)
waiting = click.option(
    "--wait",
    type=click.FloatRange(0),
    default=900,
    show_default=True,
    metavar="SECONDS",
    help="How long to follow it. The depot goes on after that.",
)


@click.group("fleet")
def fleet_group() -> None:
    """Install, secure and update many cameras. CAMERAS are names of cameras, groups or sites."""


@fleet_group.command()
@click.argument("folder", type=options.PATH, default=".")
@click.option(
    "--host", metavar="NAME", help="The name or address at which cameras reach the server."
)
def init(folder: Path, host: str | None) -> None:
    """Make a fleet's inventory, keys and server files. Run it again after editing fleet.toml."""
    from trapline_deploy.folder import INVENTORY, TEMPLATES, Fleet, put
    from trapline_deploy.server import set_up

    if new := not (folder / INVENTORY).exists():
        if not host:
            raise TraplineError(
                "give --host, the name or address at which cameras reach the server"
            )
        if folder.exists() and any(folder.iterdir()):
            raise TraplineError(f"{folder} is not empty, and a fleet needs a folder of its own")
        os.umask(0o077)
        put(
            folder / INVENTORY,
            Template((TEMPLATES / INVENTORY).read_text()).substitute(host=json.dumps(host)),
        )
    elif host:
        raise TraplineError(f"{folder / INVENTORY} exists already: change its host there")
    with (fleet := Fleet(folder)).changing() as ledger:
        set_up(fleet, ledger)
    if new:
        click.echo(
            f"List the cameras in {folder / INVENTORY}. The server's files are in {fleet.server}."
        )
    else:
        click.echo(f"{counted(len(ledger.certificates), 'camera')} can reach the broker.")


@fleet_group.command()
@in_fleet
def kit(fleet: "Fleet") -> None:
    """Fetch the cameras' libraries afresh. After this, nothing needs the internet."""
    from trapline_deploy.kit import fetch_kit

    inventory = fleet.inventory
    platforms = set(map(inventory.platform_of, inventory.cameras)) or {inventory.platform}
    for platform in sorted(platforms - {"preinstalled"}):
        sizes = [each.stat().st_size for each in fetch_kit(fleet, platform).iterdir()]
        click.echo(f"{platform}: {counted(len(sizes), 'wheel')}, {sum(sizes) / 1e6:.0f} MB.")


@fleet_group.command()
@which
@in_fleet
@click.option(
    "--release", type=click.IntRange(1), metavar="N", help="[default: the one that it runs]"
)
@click.option("--dry-run", is_flag=True, help="Say what would change on each board.")
def provision(cameras: tuple[str, ...], fleet: "Fleet", release: int | None, dry_run: bool) -> None:
    """Take boards from a stock image to a running service, over SSH."""
    from trapline_deploy import provisioning

    failed = []
    for outcome in provisioning.provision(fleet, cameras, release, dry_run):
        changes = f"{'would change' if dry_run else 'changed'} {', '.join(outcome.changes)}"
        said = changes if outcome.changes else "nothing to change"
        click.echo(
            printable(
                f"{outcome.camera}: {f'FAILED: {outcome.failure}' if outcome.failure else said}"
            )
        )
        for line in outcome.doctor:
            click.echo(f"  {printable(line)}")
        failed += [outcome.camera] * bool(outcome.failure)
    if failed:
        raise TraplineError(f"could not provision {', '.join(sorted(failed))}")


@fleet_group.command()
@in_fleet
@click.option(
    "--software",
    type=options.PATH,
    metavar="WHEEL",
    help="A wheel of Trapline, or `installed` for this one. [default: the last release's]",
)
@click.option("--note", default="", help="What it is for.")
def release(fleet: "Fleet", software: Path | None, note: str) -> None:
    """Fix each camera's bundle, settings and software, as they are now, under a number."""
    from trapline_deploy.releases import make_release
    from trapline_deploy.server import set_up

    with fleet.changing() as ledger:
        set_up(fleet, ledger)
        known = len(ledger.releases)
        made = make_release(fleet, ledger, software, note)
    if made.number <= known:
        click.echo(f"Nothing has changed since release {made.number}.")
        return
    before = ledger.releases[-2].cameras if known else {}
    changed = [
        p
        for name, own in made.cameras.items()
        for p in own
        if own[p] != before.get(name, {}).get(p)
    ]
    news = ", ".join(
        f"{part} for {counted(changed.count(part), 'camera')}" for part in sorted(set(changed))
    )
    click.echo(f"Release {made.number}{f', with new {news}' if news else ''}.")


@fleet_group.command()
@which
@in_fleet
@click.option("--release", type=click.IntRange(1), metavar="N", help="[default: the latest]")
@click.option("--canary", multiple=True, metavar="NAME", help="Instead of the inventory's.")
@waiting
def rollout(
    cameras: tuple[str, ...],
    fleet: "Fleet",
    release: int | None,
    canary: tuple[str, ...],
    wait: float,
) -> None:
    """Send a release to the canaries, and then to the rest. It halts at the first failure."""
    from trapline_deploy.releases import find_release
    from trapline_deploy.rollouts import plan_rollout
    from trapline_deploy.server import set_up
    from trapline_deploy.status import follow_rollout

    with fleet.changing() as ledger:
        set_up(fleet, ledger)
        plan = plan_rollout(fleet, ledger, find_release(ledger, release), cameras, canary)
    follow_rollout(fleet, plan.number, wait, click.echo)


@fleet_group.command()
@which
@in_fleet
@click.option("--to", type=click.IntRange(1), metavar="N", help="[default: what each ran before]")
@waiting
def rollback(cameras: tuple[str, ...], fleet: "Fleet", to: int | None, wait: float) -> None:
    """Take back the last rollout, on all its cameras at once."""
    from trapline_deploy.rollouts import plan_rollback
    from trapline_deploy.status import follow_rollout

    with fleet.changing() as ledger:
        plan = plan_rollback(fleet, ledger, cameras, to)
    follow_rollout(fleet, plan.number, wait, click.echo)


@fleet_group.command()
@in_fleet
@options.as_json
def status(fleet: "Fleet", as_json: bool) -> None:
    """Show each camera's release, contact and health."""
    from trapline_deploy import status as facts

    cameras, ledger, book = facts.camera_statuses(fleet), fleet.ledger(), fleet.log_book()
    rollout, alive = facts.describe_rollout(ledger, book), facts.depot_is_alive(book)
    if as_json:
        releases = [each.model_dump(include={"number", "made", "note"}) for each in ledger.releases]
        whole = {"cameras": list(map(asdict, cameras)), "rollout": rollout, "releases": releases}
        click.echo(json.dumps(whole | {"depot_running": alive}, indent=1, default=str))
        return
    click.echo("\n".join(facts.table(cameras)))
    for line in filter(None, [rollout, not alive and f"This may be old: {facts.NO_DEPOT}."]):
        click.echo(line)


@fleet_group.command()
@click.argument("camera")
@in_fleet
def revoke(camera: str, fleet: "Fleet") -> None:
    """Shut out a camera that was stolen."""
    from trapline_deploy import revocation

    seen = revocation.revoke(fleet, camera)
    click.echo(
        f"{camera} is revoked"
        + (", and the broker refuses it." if seen else ". The broker was not tried.")
    )


@fleet_group.command()
@which
@in_fleet
@click.option(
    "--new-key", is_flag=True, help="Replace these CAMERAS' own keys. They need provisioning."
)
@click.option("--signing-keys", is_flag=True, help="Replace the keys that sign releases.")
def renew(cameras: tuple[str, ...], fleet: "Fleet", new_key: bool, signing_keys: bool) -> None:
    """Renew the certificates of these CAMERAS, or of all that have under a year left."""
    from trapline_deploy import server
    from trapline_deploy.authority import is_due
    from trapline_deploy.signing import make_signing_keys

    if new_key and not cameras:
        raise TraplineError(
            "name the cameras, since each is shut out until it is provisioned again"
        )
    with fleet.changing() as ledger:
        for name in fleet.inventory.select(cameras) if new_key else ():
            server.drop_key(fleet, ledger, name)
            ledger.revoked = [each for each in ledger.revoked if each != name]
        server.set_up(fleet, ledger)
        names = server.admitted(fleet, ledger, cameras)
        due = [name for name in names if cameras or is_due(server.certificate_of(fleet, name))]
        for name in () if new_key else due:
            server.renew_certificate(fleet, ledger, name)
        if signing_keys:
            make_signing_keys(fleet)
    sending = f" Send them with `trapline fleet {'provision' if new_key else 'rollout'}`."
    keys = " and the signing keys" * signing_keys
    click.echo(f"Renewed {counted(len(due), 'certificate')}{keys}.{sending * bool(due or keys)}")


@fleet_group.command()
@in_fleet
def serve(fleet: "Fleet") -> None:
    """Run the depot, which hands releases to cameras and moves rollouts on."""
    from trapline_deploy.depot import Depot

    with suppress(KeyboardInterrupt):
        Depot(fleet).run()
