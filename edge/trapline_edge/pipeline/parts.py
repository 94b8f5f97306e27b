"""Finding parts such as heads and tails, and giving each to its body."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trapline_edge.bundle.manifest import PAIR_SIZE, HeadFacts, PartsFacts
from trapline_edge.bundle.names import SCORES
from trapline_edge.geometry import areas, intersections, to_box, to_corners
from trapline_edge.pipeline.stages import Localizer
from trapline_edge.pipeline.suppression import suppress
from trapline_edge.runtime.runner import Runner
from trapline_edge.values import BodyPart, Box, Floats, Pixels

_NAME_STEP = 1 / 32


def pair_features(part: Box, name: int, bodies: Sequence[Box]) -> Pixels:
    """How the part lies on each body, as bytes: so the assigner takes a picture, like any stage."""
    own, others = to_corners([part]), to_corners(bodies)
    sides = np.maximum(others[:, 2:] - others[:, :2], 1e-6)
    corners = (own - np.tile(others[:, :2], 2)) / np.tile(sides, 2)
    extent = corners[:, 2:] - corners[:, :2]
    middle = corners[:, :2] + extent / 2
    columns = [
        corners / 2 + 0.25,
        np.abs(middle - 0.5),
        extent,
        intersections(others, own) / np.maximum(areas(own), 1e-12),
        np.sqrt(extent.prod(axis=1, keepdims=True)),
        sides[:, :1] / sides.sum(axis=1, keepdims=True),
        np.full((len(bodies), 1), name * _NAME_STEP),
    ]
    levels: Pixels = np.rint(np.clip(np.hstack(columns), 0, 1) * 255).astype(np.uint8)
    return levels.reshape(len(bodies), PAIR_SIZE[1], PAIR_SIZE[0], 3)


def assign(fits: Floats, names: Sequence[int], most: Sequence[int], cut: float) -> dict[int, int]:
    """The body of each part, best fit first. `fits` has a row for each part."""
    owners: dict[int, int] = {}
    held: Counter[tuple[int, int]] = Counter()
    for pair in np.argsort(-fits, axis=None, kind="stable").tolist():
        part, body = divmod(pair, fits.shape[1])
        if fits[part, body] < cut:
            break
        if part not in owners and held[body, names[part]] < most[names[part]]:
            owners[part] = body
            held[body, names[part]] += 1
    return owners


@dataclass(frozen=True)
class PartFinder:
    facts: PartsFacts
    localizer: Localizer
    assigner_facts: HeadFacts
    assigner: Runner

    def parts_of(self, pixels: Pixels, bodies: Sequence[Box]) -> list[list[BodyPart]]:
        found = self.find(pixels, self.facts.threshold)
        owned: list[list[BodyPart]] = [[] for _ in bodies]
        for part, body in sorted(self.owners(found, bodies).items()):
            owned[body].append(found[part])
        return owned

    def find(self, pixels: Pixels, cut: float) -> list[BodyPart]:
        """Suppressed among themselves, since a part always overlaps its body."""
        return [
            BodyPart(self.facts.names[int(row.argmax())], to_box(box), round(float(row.max()), 4))
            for box, row in zip(*suppress(*self.localizer.candidates(pixels), cut), strict=True)
        ]

    def owners(self, parts: Sequence[BodyPart], bodies: Sequence[Box]) -> dict[int, int]:
        names = [self.facts.names.index(part.name) for part in parts]
        fits = np.zeros((len(parts), len(bodies)), np.float32)
        touching = intersections(to_corners([part.box for part in parts]), to_corners(bodies)) > 0
        batch = self.assigner_facts.batches[-1]
        for row, (part, name) in enumerate(zip(parts, names, strict=True)):
            near = np.flatnonzero(touching[row])
            for start in range(0, len(near), batch):
                chosen = near[start : start + batch]
                features = pair_features(part.box, name, [bodies[each] for each in chosen])
                fits[row, chosen] = self.assigner.run(features)[SCORES][:, 0]
        return assign(fits, names, self.facts.most, self.assigner_facts.threshold)
