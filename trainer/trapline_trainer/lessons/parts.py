"""Training the localizer of parts, and the assigner that gives each part to its body."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from trapline_edge.bundle.manifest import MOST_PART_NAMES, PAIR_SIZE, HeadFacts, PartsFacts
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import intersections, overlaps, to_box, to_corners
from trapline_edge.pipeline.parts import pair_features
from trapline_edge.values import BodyPart, Box, Pixels
from trapline_export.stage import MasterStage
from trapline_export.writer import StageDraft
from trapline_labels.evaluation.heads import animals_with
from trapline_labels.frames import Annotation, LabelledFrame
from trapline_trainer.fitting import Objective, Schedule, fit
from trapline_trainer.lessons.lesson import Lesson, Taught, require
from trapline_trainer.lessons.localizer import find, starting_network, teach_localizer
from trapline_trainer.networks.heads import Assigner
from trapline_trainer.networks.localizer import Localizer
from trapline_trainer.networks.masters import to_master
from trapline_trainer.pictures import load
from trapline_trainer.workers import tensor

_CUTS = (0.3, 0.1, 0.15, 0.2, 0.25, 0.4, 0.5, 0.6)
_LEAST_FIT = 0.05
_ASSIGNER_STEPS, _ASSIGNER_BATCH = 800, 64
_SLIP = 0.04


def teach_parts(lesson: Lesson, localizer: StageDraft | None) -> Taught:
    """It starts from `localizer`, which knows animals already."""
    training, validation = (
        list(filter(_is_marked, s)) for s in (lesson.training, lesson.validation)
    )
    bodies = animals_with(training, "parts")
    if not bodies:
        raise TraplineError("no animal to train on has the field 'parts'")
    most: Counter[str] = Counter()
    for each in bodies:
        most |= Counter(part.name for part in each.label.parts or ())
    if len(names := sorted(most)) > MOST_PART_NAMES:
        raise TraplineError(f"there are {len(names)} kinds of part, and {MOST_PART_NAMES} at most")
    judged = len(animals_with(validation, "parts")) if lesson.validation else None
    require("animals with 'parts'", len(bodies), judged)

    torch.manual_seed(lesson.seed)
    finding = replace(
        lesson,
        training=list(map(_as_objects, training)),
        validation=list(map(_as_objects, validation)),
        base=localizer,
    )
    taught = teach_localizer(finding, network := starting_network(localizer, len(names)), names)
    facts = PartsFacts.model_validate(
        taught.stage.facts.model_dump()
        | finding.provenance(from_base=True)
        | {"threshold": _best_cut(network, finding.validation), "weighs_motion": False}
        | {"names": names, "most": [most[name] for name in names]}
    )
    companions = {"assigner": _teach_assigner(lesson, training, names)}
    return replace(taught, stage=replace(taught.stage, facts=facts), companions=companions)


def _best_cut(network: Localizer, frames: Sequence[LabelledFrame]) -> float:
    """By the F-measure of the parts that it finds; the first, with nothing to go by."""
    found = [find(network, load(frame.path), min(_CUTS)) for frame in frames]

    def f_measure(cut: float) -> float:
        hits = boxes = 0
        for frame, candidates in zip(frames, found, strict=True):
            sure = [each.box for each in candidates if each.confidence >= cut]
            hits += int((overlaps(to_corners(frame.boxes), to_corners(sure)) >= 0.5).any(1).sum())
            boxes += len(sure) + len(frame.boxes)
        return 2 * hits / max(boxes, 1)

    return max(_CUTS, key=f_measure)


def _is_marked(frame: LabelledFrame) -> bool:
    return frame.fully_boxed and all(
        a.label.parts is not None for a in animals_with([frame], "box")
    )


def _as_objects(frame: LabelledFrame) -> LabelledFrame:
    parts = [part for each in frame.annotations for part in each.parts or ()]
    return replace(frame, annotations=tuple(Annotation(part.name, part.box) for part in parts))


def _teach_assigner(
    lesson: Lesson, frames: Sequence[LabelledFrame], names: Sequence[str]
) -> MasterStage:
    owned = [
        (part, each.box)
        for each in animals_with(frames, "parts")
        for part in each.label.parts or ()
    ]
    strangers = [
        (part, other)
        for each in animals_with(frames, "parts")
        for part in each.label.parts or ()
        for other in each.frame.boxes
        if other != each.box and intersections(to_corners([part.box]), to_corners([other])).any()
    ]

    def draw_one(rng: Generator) -> tuple[Pixels, float]:
        belongs = rng.random() < 0.5
        invented = not belongs and (not strangers or rng.random() < 0.3)
        pool = owned if belongs or invented else strangers
        part, body = pool[rng.integers(len(pool))]
        # Few datasets have many crowded frames, so a body is also moved off its own part.
        body = _shifted(body, rng.uniform(-0.7, 0.7, 2)) if invented else body
        return _features(part, body, names.index(part.name), rng), float(belongs)

    def loss(network: Assigner, batch: Sequence[tuple[Pixels, float]]) -> Tensor:
        pairs, targets = (tensor(np.stack(column)) for column in zip(*batch, strict=True))
        return binary_cross_entropy_with_logits(network.logits(pairs)[:, 0], targets.float())

    fit(
        network := Assigner(),
        Objective(lambda rng, count: [draw_one(rng) for _ in range(count)], loss),
        Schedule(_ASSIGNER_STEPS, _ASSIGNER_BATCH, {"": 5e-3}, lesson.seed),
        lesson.work / "assigner.pt",
    )
    facts = HeadFacts(
        architecture="assigner/mlp",
        input_sizes=(PAIR_SIZE,),
        margin=0,
        head="assigner",
        threshold=_LEAST_FIT,
        licence=lesson.licence,
        credits=lesson.credits,
    )
    return to_master(network, facts)


def _shifted(box: Box, shares: np.ndarray) -> Box:
    return box._replace(x=box.x + shares[0] * box.width, y=box.y + shares[1] * box.height)


def _features(part: BodyPart, body: Box, name: int, rng: Generator) -> Pixels:
    """As localizers might have boxed the two, from either side."""
    corners = to_corners([part.box, body])
    corners += rng.uniform(-_SLIP, _SLIP, (2, 4)) * np.tile(corners[:, 2:] - corners[:, :2], 2)
    if rng.random() < 0.5:
        corners[:, [0, 2]] = 1 - corners[:, [2, 0]]
    features: Pixels = pair_features(to_box(corners[0]), name, [to_box(corners[1])])[0]
    return features
