"""One view of one animal, as identification sees it."""

from dataclasses import dataclass, replace

from trapline_edge.embeddings import Embedding
from trapline_station.identity.marks import Marks

_LEAST_PATTERN = 25


@dataclass(frozen=True)
class Tags:
    """What is known of a view without looking at its marks."""

    species: str | None = None
    flank: str | None = None
    guessed: bool = False
    """Whether a model took those from one picture, so that a certain match may overrule them."""
    track: str | None = None
    """Views of one track are one animal."""
    beside: tuple[str, ...] = ()
    """Tracks that shared a frame with its own, and so are other animals."""

    def corrected(self, known: "Tags") -> "Tags":
        """With a species or flank that a person has stated."""
        species, flank = known.species or self.species, known.flank or self.flank
        guessed = self.guessed and not (known.species and known.flank)
        return replace(self, species=species, flank=flank, guessed=guessed)

    def clashes(self, other: "Tags") -> bool:
        pairs = (self.species, other.species), (self.flank, other.flank)
        return any(ours and theirs and ours != theirs for ours, theirs in pairs)

    def may_match(self, other: "Tags") -> bool:
        return self.guessed or other.guessed or not self.clashes(other)


@dataclass(frozen=True, eq=False)
class Subject:
    tags: Tags
    marks: Marks | None = None
    embedding: Embedding | None = None

    @property
    def flaw(self) -> str | None:
        """Why it cannot be identified. It would match nobody, and be counted as a new animal."""
        if self.marks:
            return "too little pattern" if self.marks.pattern < _LEAST_PATTERN else None
        if not self.embedding:
            return "no picture"
        return None if self.embedding.is_calibrated else "its embedder has no threshold"
