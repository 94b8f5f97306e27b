"""A bundle's heads and parts, run as the camera runs them, on a dataset's own boxes."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing

import numpy as np

from trapline_edge.bundle.folder import Bundle
from trapline_edge.capture.headers import read_frame
from trapline_edge.capture.picture import Picture
from trapline_edge.config import RuntimeSettings
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import overlaps, to_corners
from trapline_edge.pipeline.describer import Describer
from trapline_edge.pipeline.parts import PartFinder
from trapline_edge.runtime.loading import Runners
from trapline_edge.values import BodyPart, Box, Floats, Pixels
from trapline_labels.evaluation.heads import FIELDS, Animal, Measures, animals_with, measure
from trapline_labels.frames import LabelledFrame, viewpoint_of

_SAME_PART = 0.5


def evaluate_stages(bundle: Bundle, frames: Sequence[LabelledFrame]) -> dict[str, Measures]:
    """By stage, for those that the frames have labels for. Each begins with its count."""
    stages = bundle.manifest.stages
    if not (judged := [name for name in stages.present() if name in FIELDS]):
        raise TraplineError(f"the bundle has none of these stages: {', '.join(FIELDS)}")
    answers: dict[str, list[tuple[Animal, Floats]]] = defaultdict(list)
    part_marks: dict[str, list[bool]] = defaultdict(list)
    with closing(Runners(bundle, RuntimeSettings(use="cpu"))) as runners:
        describer = Describer(stages, runners.by_stage)
        for frame in filter(lambda frame: frame.boxes, frames):
            header = read_frame(frame.path)
            pixels = Picture(header).decode(header.size)
            for name, stage in describer.heads.items():
                animals = animals_with([frame], FIELDS[name][0])
                if name == "viewpoint":
                    animals = [each for each in animals if viewpoint_of(each.label.viewpoint)]
                scores = stage.describe(pixels, [each.box for each in animals])
                answers[name] += zip(animals, scores, strict=True)
            if describer.parts:
                _mark_parts(describer.parts, frame, pixels, part_marks)
    results: dict[str, Measures] = {}
    for name, pairs in answers.items():
        animals, scores = [each for each, _ in pairs], [row for _, row in pairs]
        if measures := measure(describer.heads[name].facts, animals, np.array(scores)):
            results[name] = {"animals": len(animals), **measures}
    if part_marks["found"]:
        shares = {name: float(np.mean(marks)) for name, marks in part_marks.items() if marks}
        results["parts"] = {"parts": len(part_marks["found"]), **shares}
    if not results:
        fields = ", ".join(repr(FIELDS[name][1]) for name in judged)
        raise TraplineError(f"no animal with a box has a field to judge the bundle by: {fields}")
    return results


def _mark_parts(
    finder: PartFinder, frame: LabelledFrame, pixels: Pixels, marks: dict[str, list[bool]]
) -> None:
    animals = animals_with([frame], "box")
    if any(each.label.parts is None for each in animals):
        return
    bodies = [each.box for each in animals]
    truth = [
        (part, body)
        for body, each in enumerate(animals)
        for part in each.label.parts or ()
        if part.name in finder.facts.names
    ]
    parts = [part for part, _ in truth]
    owners, found = finder.owners(parts, bodies), finder.parts_of(pixels, bodies)
    touched = overlaps(to_corners([part.box for part in parts]), to_corners(bodies)) > 0
    every = [part for held in found for part in held]
    for number, (part, body) in enumerate(truth):
        marks["true parts assigned rightly"].append(right := owners.get(number) == body)
        marks["of those that touch several bodies"] += [right] * bool(touched[number].sum() > 1)
        marks["found"].append(_is_among(part, every))
        marks["found and assigned rightly"].append(_is_among(part, found[body]))
    marks["reported parts that are real"] += [_is_among(part, parts) for part in every]


def _is_among(part: BodyPart, others: Sequence[BodyPart]) -> bool:
    boxes: list[Box] = [each.box for each in others if each.name == part.name]
    return bool((overlaps(to_corners([part.box]), to_corners(boxes)) >= _SAME_PART).any())
