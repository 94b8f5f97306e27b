"""Planning a rollout, and the rules by which the depot moves it on or halts it."""

from collections.abc import Sequence

from trapline_deploy.folder import Fleet
from trapline_deploy.ledger import Ledger, LogBook, Release, Rollout, running
from trapline_deploy.releases import find_release, issue_order, parts_for
from trapline_deploy.server import admitted
from trapline_edge.device.updates.protocol import Progress, Stage
from trapline_edge.errors import TraplineError

_SWITCHING = (Stage.PREPARING, Stage.ON_TRIAL)
_LONGEST_PREPARATION = 3600


def plan_rollout(
    fleet: Fleet, ledger: Ledger, release: Release, words: Sequence[str], canaries: Sequence[str]
) -> Rollout:
    """To those of the chosen cameras that have been provisioned, and run anything else."""
    book, inventory = fleet.log_book(), fleet.inventory
    chosen = [name for name in admitted(fleet, ledger, words) if running(ledger, book, name)]
    if not chosen:
        raise TraplineError("none of these cameras has been provisioned")
    behind = [name for name in chosen if _differs(fleet, ledger, book, release, name)]
    marked = (
        inventory.select(canaries)
        if canaries
        else [n for n in behind if inventory.cameras[n].canary]
    )
    first = [name for name in behind if name in marked] or behind[:1]
    rest, size = [name for name in behind if name not in first], inventory.rollout.batch
    waves = [first, *(rest[start : start + size] for start in range(0, len(rest), size))]
    targets = [dict.fromkeys(wave, release) for wave in waves if wave]
    return _begin(fleet, ledger, book, targets, chosen, release.number)


def plan_rollback(fleet: Fleet, ledger: Ledger, words: Sequence[str], to: int | None) -> Rollout:
    """All at once: to release `to`, or each camera to what it ran before the last rollout."""
    book, last = fleet.log_book(), ledger.rollout
    chosen = [name for name in admitted(fleet, ledger, words) if running(ledger, book, name)]
    earlier = dict.fromkeys(chosen, to) if to else last.before if last else {}
    releases = {name: find_release(ledger, earlier[name]) for name in chosen if name in earlier}
    if not releases:
        raise TraplineError("there is no rollout to take back: name a release with --to")
    wave = {n: r for n, r in releases.items() if _differs(fleet, ledger, book, r, n)}
    planned = _begin(fleet, ledger, book, [wave] if wave else [], list(releases), None)
    planned.before = last.before if last else {}  # so that a second one does not roll forward
    return planned


def _differs(fleet: Fleet, ledger: Ledger, book: LogBook, release: Release, camera: str) -> bool:
    """One that was told something else may have switched already, and not yet said so."""
    now, told = running(ledger, book, camera), book.of(camera).assigned
    progress = progress_on(ledger, book, camera, told)
    failed = progress and progress.stage in (Stage.FAILED, Stage.REFUSED)
    unsure = told and now and told > now.serial and not failed
    return bool(unsure or not now or now.parts != parts_for(fleet, release, camera))


def _begin(
    fleet: Fleet,
    ledger: Ledger,
    book: LogBook,
    targets: list[dict[str, Release]],
    chosen: list[str],
    release: int | None,
) -> Rollout:
    last = ledger.rollout
    before = {name: now.release for name in chosen if (now := running(ledger, book, name))}
    if last and release and last.release == release:  # it is being tried again, or widened
        before |= last.before
    waves = [
        {name: issue_order(fleet, ledger, book, each, name).serial for name, each in wave.items()}
        for wave in targets
    ]
    ledger.rollout = Rollout(
        number=max(last.number if last else 0, book.rollout) + 1,
        release=release,
        waves=waves,
        cautious=release is not None,
        rules=fleet.inventory.rollout,
        before=before,
        withdraw=chosen,
    )
    return ledger.rollout


def progress_on(ledger: Ledger, book: LogBook, camera: str, serial: int | None) -> Progress | None:
    """What a camera last said, if that was about this order."""
    issued, progress = ledger.issued(camera, serial), book.of(camera).progress
    return (
        progress if issued and progress and issued.order.digest.startswith(progress.order) else None
    )


def is_done(ledger: Ledger, book: LogBook, camera: str, serial: int) -> bool:
    now = running(ledger, book, camera)
    return camera in ledger.revoked or bool(now and now.serial >= serial)


def advance(ledger: Ledger, book: LogBook, now: float, listening_for: float) -> None:
    """Changes what cameras are assigned. Silence alone is never a failure: cameras sleep."""
    if not (plan := ledger.rollout):
        return
    if book.rollout != plan.number:
        book.rollout, book.waves, book.halted = plan.number, [], None
        for camera in plan.withdraw:
            book.of(camera).assigned = None
    begun = {camera: n for wave in plan.waves[: len(book.waves)] for camera, n in wave.items()}
    if book.halted:
        return
    for camera, serial in begun.items():
        if cause := _failure(ledger, book, plan, camera, serial, now if listening_for > 60 else 0):
            book.halted = f"{camera}: {cause}"
            # Going back is always safe, so one camera's trouble must not stop the others'.
            for other in begun if plan.cautious else ():
                if not is_done(ledger, book, other, begun[other]):
                    book.of(other).assigned = None
            return
    if len(book.waves) < len(plan.waves) and (
        not book.waves or _has_settled(ledger, book, plan, now)
    ):
        for camera, serial in plan.waves[len(book.waves)].items():
            book.of(camera).assigned = serial
        book.waves.append(now)


def _failure(
    ledger: Ledger, book: LogBook, plan: Rollout, camera: str, serial: int, now: float
) -> str | None:
    progress, word = progress_on(ledger, book, camera, serial), book.of(camera)
    if not progress or camera in ledger.revoked:
        return None
    if progress.stage in (Stage.FAILED, Stage.REFUSED):
        return f"{progress.stage.name.lower()}, because {progress.cause}"
    patience = _LONGEST_PREPARATION + plan.rules.trial + word.next_contact
    if progress.stage in _SWITCHING and now - (word.heard or now) > patience:
        return "it has not been heard since it began to switch"
    return None


def _has_settled(ledger: Ledger, book: LogBook, plan: Rollout, now: float) -> bool:
    """Canaries must prove themselves. Others hold up the next wave only while they are at work."""
    for camera, serial in plan.waves[len(book.waves) - 1].items():
        if is_done(ledger, book, camera, serial):
            continue
        progress = progress_on(ledger, book, camera, serial)
        if len(book.waves) == 1 or (progress and progress.stage in _SWITCHING):
            return False
        latest = max(book.waves[-1], (book.of(camera).heard or 0) if progress else 0)
        waiting = progress and progress.stage is Stage.WAITING
        if not waiting and now - latest < plan.rules.answer_within:
            return False
    return True
