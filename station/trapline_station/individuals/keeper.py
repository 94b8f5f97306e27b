"""The catalogue in memory, kept equal to the database's. Whatever it does is stored first."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import product

from sqlalchemy import Connection, bindparam, func, select

from trapline_edge.errors import TraplineError
from trapline_station.database.store import Store, insert
from trapline_station.database.tables import decisions, individuals, pairs, sightings, studies
from trapline_station.identity.catalogue import Catalogue
from trapline_station.identity.curation import Decision
from trapline_station.identity.lca import Pair, pair_of
from trapline_station.identity.subjects import Subject
from trapline_station.identity.verifier import Verifier
from trapline_station.individuals.listings import WITHDRAWN
from trapline_station.individuals.rows import DECISION, EVIDENCE, SUBJECT, read_subject, subject_of
from trapline_station.records.changes import NotFoundError
from trapline_station.records.seconds import now

_RETRAIN_EVERY = 20


class Keeper:
    """Not for two threads at once; and after a failure it must be made anew."""

    def __init__(self, store: Store) -> None:
        self._store, self._catalogue = store, Catalogue(self._fetch)
        self._decisions: dict[int, Decision] = {}
        self._taught = 0
        self._load()

    def questions(self) -> Iterator[Pair]:
        return self._catalogue.curation.questions()

    def take_sighting(self) -> bool:
        """One that is new or has changed. False if there is none."""
        with self._store.read() as connection:
            query = select(*sightings.c["id", "flaw", "history"]).filter_by(waiting=True)
            if not (row := connection.execute(query.order_by(sightings.c.id).limit(1)).first()):
                return False
        catalogue = self._catalogue
        if row.flaw:
            changed = catalogue.remove(row.id) if row.id in catalogue.tags else set()
        else:
            if row.history and row.id not in catalogue.tags:
                catalogue.curation.roster.returning[row.id] = json.loads(row.history)
            changed = catalogue.enrol(row.id)
            for number, decision in self._decisions.items():
                if row.id in (*decision.first, *decision.second):  # it has been here before
                    catalogue.curation.decide(number, decision)
            changed |= catalogue.curation.settle()
        self._save(changed, taken=row.id)
        return True

    def members(self, individual: int) -> tuple[int, ...]:
        with self._store.read() as connection:
            query = select(sightings.c.id).filter_by(individual=individual).order_by(sightings.c.id)
            if not (found := tuple(connection.scalars(query))):
                raise NotFoundError(f"there is no individual {individual}")
        return found

    def decide(self, decision: Decision, author: str) -> int:
        self._check(decision)
        return self._keep(decision, author)

    def withdraw(self, views: Collection[int], author: str) -> int:
        if not views:
            raise TraplineError("choose the sightings to withdraw")
        self._require(views)
        return self._keep(Decision("withdrawn", tuple(sorted(set(views))), (), True), author)

    def undo(self, number: int, author: str) -> None:
        if not (decision := self._decisions.get(number)):
            raise NotFoundError(f"there is no decision {number} that still stands")
        with self._store.write() as connection:
            undone = decisions.update().filter_by(id=number)
            connection.execute(undone.values(undone=now(), undone_by=author))
            _set_aside(connection, decision, None)
        self._catalogue.curation.undo(number, self._decisions.pop(number))
        self._follow(decision)

    def name(self, individual: int, name: str | None) -> None:
        self.members(individual)
        with self._store.write() as connection:
            connection.execute(individuals.update().filter_by(id=individual).values(name=name))
        cherished = self._catalogue.curation.roster.cherished
        (cherished.add if name else cherished.discard)(individual)

    def _keep(self, decision: Decision, author: str) -> int:
        row = {"author": author, "made": now(), "content": DECISION.dump_json(decision).decode()}
        with self._store.write() as connection:
            added = decisions.insert().values(row).returning(decisions.c.id)
            number: int = connection.execute(added).scalar_one()
            _set_aside(connection, decision, WITHDRAWN)
        self._decisions[number] = decision
        self._catalogue.curation.decide(number, decision)
        self._follow(decision)
        return number

    def _follow(self, decision: Decision) -> None:
        self._settle()
        while decision.verdict == "withdrawn" and self.take_sighting():
            pass

    def _require(self, views: Collection[int]) -> None:
        if strangers := sorted(set(views) - self._catalogue.tags.keys()):
            raise NotFoundError(f"there is no identified sighting {strangers[0]}")

    def _check(self, decision: Decision) -> None:
        tags = self._catalogue.tags
        self._require((*decision.first, *decision.second))
        if not (decision.first and decision.second) or {*decision.first} & {*decision.second}:
            raise TraplineError("a decision needs sightings on both sides, and none on both")
        if decision.verdict != "same":
            return
        for ours, theirs in product(
            *({tags[v] for v in s} for s in (decision.first, decision.second))
        ):
            if ours.track in theirs.beside or theirs.track in ours.beside:
                raise TraplineError("they were seen side by side in one frame, so they are two")

    def _fetch(self, number: int) -> Subject:
        with self._store.read() as connection:
            return read_subject(connection, number)

    def _load(self) -> None:
        catalogue, curation = self._catalogue, self._catalogue.curation
        with self._store.read() as connection:
            members = defaultdict(list)
            enrolled = sightings.c.individual.is_not(None)
            for row in connection.execute(select(*sightings.c["id", "history"]).where(enrolled)):
                curation.roster.restore(row.id, history := json.loads(row.history))
                members[history[-1]].append(row.id)
            for views in members.values():
                curation.clusters.add(views)
            query = select(sightings.c.id, *SUBJECT).where(enrolled).order_by(sightings.c.id)
            for row in connection.execute(query.execution_options(yield_per=200)):
                catalogue.index(row.id, subject_of(row))
            rows = connection.execute(select(pairs).order_by(pairs.c.second, pairs.c.first))
            catalogue.learn({(r.first, r.second): EVIDENCE.validate_json(r.evidence) for r in rows})
            catalogue.unsaved.clear()
            for row in connection.execute(select(decisions).filter_by(undone=None)):
                self._decisions[row.id] = DECISION.validate_json(row.content)
                curation.decide(row.id, self._decisions[row.id])
            curation.roster.highest = connection.scalar(select(func.max(individuals.c.id))) or 0
            named = select(individuals.c.id).where(individuals.c.name.is_not(None))
            curation.roster.cherished = set(connection.scalars(named))
        self._settle(consulting=False)

    def _settle(self, consulting: bool = True) -> None:
        """The verifier learns in whole lots of answers, so a restart finds the same one."""
        evidence = self._catalogue.evidence
        asked = {
            pair_of(each.first[0], each.second[0]): each.verdict
            for _, each in sorted(self._decisions.items())
            if not each.firm and each.verdict != "withdrawn"
        }
        answers = [(evidence[pair], verdict) for pair, verdict in asked.items() if pair in evidence]
        if (lot := len(answers) // _RETRAIN_EVERY * _RETRAIN_EVERY) != self._taught:
            self._taught, verifier = lot, Verifier(answers[:lot])
            if verifier.has_learned or self._catalogue.verifier.has_learned:
                self._catalogue.verify_with(verifier)
        self._save(self._catalogue.curation.settle(consulting))

    def _save(self, changed: set[int], taken: int | None = None) -> None:
        catalogue, history = self._catalogue, self._catalogue.curation.roster.history
        weighed = [
            {"first": a, "second": b, "evidence": EVIDENCE.dump_json(each).decode()}
            for a, b in catalogue.unsaved
            if (each := catalogue.evidence.get((a, b)))
        ]
        moved = [
            {"view": view, "individual": history[view][-1], "history": json.dumps(history[view])}
            for view in changed
        ]
        with self._store.write() as connection:
            if taken:
                done = sightings.update().filter_by(id=taken)
                gone = {} if taken in catalogue.tags else {"individual": None}
                connection.execute(done.values(waiting=False, **gone))
                if gone:
                    involved = (pairs.c.first == taken) | (pairs.c.second == taken)
                    connection.execute(pairs.delete().where(involved))
            if weighed:
                adding = insert(connection, pairs)
                newer = {"evidence": adding.excluded.evidence}
                key = list(pairs.primary_key)
                connection.execute(
                    adding.on_conflict_do_update(index_elements=key, set_=newer), weighed
                )
            if moved:
                numbers = [{"id": each} for each in {row["individual"] for row in moved}]
                connection.execute(
                    insert(connection, individuals).on_conflict_do_nothing(), numbers
                )
                connection.execute(
                    sightings.update().where(sightings.c.id == bindparam("view")), moved
                )
        catalogue.unsaved.clear()


def _set_aside(connection: Connection, decision: Decision, flaw: str | None) -> None:
    """The sightings of a withdrawal; or with no `flaw`, brings them back."""
    if decision.verdict != "withdrawn":
        return
    chosen = sightings.c.id.in_(decision.first)
    connection.execute(sightings.update().where(chosen).values(flaw=flaw, waiting=True))
    if not flaw:  # a review may have discarded their events meanwhile
        events = studies.c.event.in_(select(sightings.c.event).where(chosen))
        connection.execute(studies.update().where(events).values(waiting=True))
