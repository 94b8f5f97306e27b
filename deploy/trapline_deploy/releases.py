"""A release is what each camera should run: software, libraries, bundle and settings."""

import re
import time
import zipfile
from collections.abc import Iterator, Sequence
from functools import cache, partial
from importlib.metadata import Distribution, PathDistribution, distribution
from pathlib import Path

import tomli_w

import trapline_edge
from trapline_deploy.folder import Fleet
from trapline_deploy.inventory import Platform
from trapline_deploy.kit import wheels_for
from trapline_deploy.ledger import Issued, Ledger, LogBook, Release
from trapline_deploy.server import admitted, certificate_of
from trapline_deploy.signing import roots, sign_order
from trapline_edge.bundle.folder import open_bundle
from trapline_edge.bundle.names import MANIFEST, STARTER
from trapline_edge.device.updates.objects import Ref
from trapline_edge.device.updates.orders import Terms
from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import Taxon, at_or_below

INSTALLED = Path("installed")
_PACKAGE = "trapline_edge"


def make_release(fleet: Fleet, ledger: Ledger, software: Path | None, note: str) -> Release:
    """With no `software`, the last release's. If nothing has changed, it is that release."""
    if not (cameras := admitted(fleet, ledger)):
        raise TraplineError("the inventory has no cameras")
    last = ledger.releases[-1] if ledger.releases else None
    code = (
        last.software if last and not software else _list(fleet, _software(software or INSTALLED))
    )
    libraries, bundles = cache(partial(_libraries, fleet)), cache(partial(_bundle, fleet))
    parts = {}
    for name in cameras:
        settings, own = fleet.inventory.settings_of(name), {"software": code}
        folder = (
            fleet.root / Path(settings["bundle"]).expanduser() if "bundle" in settings else STARTER
        )
        listing, taxa = bundles(folder)
        at_or_below(taxa, settings.get("chosen_species", ()), f"the chosen_species of {name}")
        if folder != STARTER:
            own["bundle"], settings["bundle"] = listing, "bundle"
        own["libraries"] = libraries(fleet.inventory.platform_of(name))
        own["settings"] = _list(fleet, iter([("trapline.toml", tomli_w.dumps(settings).encode())]))
        parts[name] = own
    if last and last.cameras == parts:
        return last
    number = len(ledger.releases) + 1
    ledger.releases.append(
        Release(number=number, made=time.time(), note=note, software=code, cameras=parts)
    )
    return ledger.releases[-1]


def find_release(ledger: Ledger, number: int | None) -> Release:
    if not ledger.releases or not 1 <= (number or 1) <= len(ledger.releases):
        raise TraplineError(
            f"there is no release{f' {number}' if number else ''}: run `trapline fleet release`"
        )
    return ledger.releases[(number or 0) - 1]


def parts_for(fleet: Fleet, release: Release, camera: str) -> dict[str, Ref]:
    """With today's certificates, so that going back to an old release brings back no old one."""
    if camera not in release.cameras:
        raise TraplineError(f"release {release.number} was made before {camera} was added")
    identity = {
        "camera.pem": certificate_of(fleet, camera).read_bytes(),
        "ca.pem": (fleet.trust / "cameras-ca.pem").read_bytes(),
        "signing-keys": str(len(roots(fleet))).encode(),
    }
    return release.cameras[camera] | {"identity": _list(fleet, iter(identity.items()))}


def issue_order(
    fleet: Fleet, ledger: Ledger, book: LogBook, release: Release, camera: str
) -> Issued:
    issued, progress = ledger.orders.setdefault(camera, []), book.of(camera).progress
    # What the camera says counts too, in case the ledger was restored from an old copy.
    serial = 1 + max([min(progress.running, 2**31) if progress else 0, *(e.serial for e in issued)])
    rules, parts = fleet.inventory.rollout, parts_for(fleet, release, camera)
    terms = Terms(camera=camera, release=release.number, **rules.model_dump())
    order = fleet.objects.add(sign_order(fleet, serial, terms, parts))
    issued.append(Issued(serial=serial, release=release.number, order=order, parts=parts))
    return issued[-1]


def _list(fleet: Fleet, files: Iterator[tuple[str, bytes]]) -> Ref:
    return fleet.objects.add_listing({name: fleet.objects.add(content) for name, content in files})


def _libraries(fleet: Fleet, platform: Platform) -> Ref:
    return _list(fleet, ((f"wheels/{p.name}", p.read_bytes()) for p in wheels_for(fleet, platform)))


def _bundle(fleet: Fleet, folder: Path) -> tuple[Ref, Sequence[Taxon]]:
    manifest = open_bundle(folder).manifest
    files = (
        (f"bundle/{name}", (folder / name).read_bytes()) for name in (MANIFEST, *manifest.files)
    )
    return _list(fleet, files), manifest.taxa


def _software(source: Path) -> Iterator[tuple[str, bytes]]:
    """The camera's package, file by file, so that a fix to one file costs the link only that."""
    if source == INSTALLED:
        package = Path(trapline_edge.__file__).parent
        files = (p for p in sorted(package.rglob("*")) if p.is_file() and p.suffix != ".pyc")
        yield from ((f"app/{p.relative_to(package.parent)}", p.read_bytes()) for p in files)
        yield from _about(distribution("trapline"))
        return
    try:
        with zipfile.ZipFile(source) as wheel:
            [about] = {
                n.split("/")[0] for n in wheel.namelist() if re.match(r"trapline-.*dist-info/", n)
            }
            names = [n for n in wheel.namelist() if n.startswith(f"{_PACKAGE}/") and n[-1] != "/"]
            yield from ((f"app/{name}", wheel.read(name)) for name in names)
            yield from _about(PathDistribution(zipfile.Path(wheel, f"{about}/")))
    except (zipfile.BadZipFile, ValueError) as error:
        raise TraplineError(f"{source} is not a wheel of Trapline") from error


def _about(package: Distribution) -> Iterator[tuple[str, bytes]]:
    commands = package.entry_points.select(group="trapline.commands")
    lines = [
        f"{each.name} = {each.value}\n" for each in commands if each.value.startswith(_PACKAGE)
    ]
    metadata = f"Metadata-Version: 2.1\nName: trapline\nVersion: {package.version}\n"
    yield "app/trapline.dist-info/METADATA", metadata.encode()
    yield (
        "app/trapline.dist-info/entry_points.txt",
        "".join(["[trapline.commands]\n", *sorted(lines)]).encode(),
    )
