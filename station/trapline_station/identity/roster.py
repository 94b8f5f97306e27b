"""Each individual's number, which stays with it as clusters change."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence


def label(number: int) -> str:
    return f"ID-{number:04}"


class Roster:
    def __init__(self) -> None:
        self.history: dict[int, list[int]] = {}
        """For each view, the numbers that it has had, and last the one that it has."""
        self.highest = 0
        self.cherished: set[int] = set()
        """Those that people have named, which outlive others in a merge."""
        self.returning: dict[int, list[int]] = {}
        """The histories of views that were taken out, and are about to come back."""
        self._holders: Counter[int] = Counter()

    def individual(self, view: int) -> int | None:
        return self.history[view][-1] if view in self.history else None

    def restore(self, view: int, history: Sequence[int]) -> None:
        self.history[view] = list(history)
        self._holders[history[-1]] += 1

    def forget(self, view: int) -> None:
        self._holders[self.history.pop(view)[-1]] -= 1

    def update(self, clusters: Iterable[Collection[int]]) -> set[int]:
        """Returns the views whose number has changed. Give every cluster that has."""
        groups = sorted(sorted(each) for each in clusters)
        claims = defaultdict(list)
        for place, views in enumerate(groups):
            for number, held in Counter(filter(None, map(self.individual, views))).items():
                claims[number].append((not self._former_number(views), held, -place))
        # A number goes with most of its views, unless they have their own to go back to. Of
        # several, the best known stays.
        kept: dict[int, tuple[bool, int, int]] = {}
        for number, rivals in claims.items():
            _, held, place = max(rivals)
            standing = (number in self.cherished, held, -number)
            kept[-place] = max(standing, kept.get(-place, standing))
        numbers = {place: -standing[2] for place, standing in kept.items()}
        changed = set()
        for place in sorted(range(len(groups)), key=lambda place: place not in numbers):
            number = numbers.get(place) or self._former_number(groups[place]) or self.highest + 1
            self.highest = max(self.highest, number)
            for view in groups[place]:
                if (old := self.individual(view)) != number:
                    self._holders[old or 0] -= 1
                    past = self.history.get(view) or self.returning.pop(view, [])
                    self.restore(view, [*(each for each in past if each != number), number])
                    changed.add(view)
        return changed

    def _former_number(self, views: Sequence[int]) -> int | None:
        """A free one that most of them had before, so that undoing a merge gives it back."""
        pasts = (self.returning.get(view) or self.history.get(view, [])[:-1] for view in views)
        past = Counter(each for numbers in pasts for each in reversed(numbers))
        for number, held in past.most_common():
            if self._holders[number] <= 0 and 2 * held > len(views):
                return number
        return None
