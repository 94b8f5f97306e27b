"""Training a head: viewpoint, mask, AoI, census, region, orientation or embedder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from trapline_edge.bundle.manifest import Head, HeadFacts
from trapline_edge.errors import TraplineError
from trapline_edge.values import Floats
from trapline_export.stage import with_space
from trapline_labels.evaluation.heads import FIELDS, Animal, animals_with, measure, pair_cosines
from trapline_labels.travel import with_travel_labels
from trapline_trainer.fitting import fit
from trapline_trainer.lessons.lesson import Lesson, Taught, predict, require
from trapline_trainer.networks.classifiers import BACKBONE
from trapline_trainer.networks.heads import Averaged, HeadNetwork
from trapline_trainer.networks.masters import is_trainable, load_master, to_master
from trapline_trainer.objectives.crops import MARGIN
from trapline_trainer.objectives.heads import RATES, head_objective, plain_view

_SIDES = {"mask": 192, "aoi": 160}
_USUAL_SIDE, _EMBEDDING_LENGTH = 128, 128
_EPOCHS, _BATCH = 30, 32
_CENSUS_RECALL, _SIDES_RIGHT, _EDGES_CUT, _FALSE_MATCHES = 0.98, 0.92, 0.02, 0.01


def teach_head(lesson: Lesson, head: Head, models: int = 1, sides_only: bool = False) -> Taught:
    training, judged = _animals(lesson, head)
    architecture, side = f"{head}/{models}×{BACKBONE}", _SIDES.get(head, _USUAL_SIDE)
    from_base = models == 1 and is_trainable(lesson.base, architecture)
    facts = HeadFacts(
        architecture=architecture,
        input_sizes=((side, side),),
        margin=MARGIN,
        head=head,
        sides_only=sides_only,
        **lesson.provenance(from_base),
    )

    if head == "embedder":  # which decides nothing alone until it has a threshold
        facts = facts.model_copy(update={"length": _EMBEDDING_LENGTH, "threshold": 1})

    def scores_of(network: nn.Module) -> Floats:
        return predict(network, (plain_view(facts, each) for each in judged))

    def merit(network: nn.Module) -> float:
        return next(iter(measure(facts, judged, scores_of(network)).values()), 0.0)

    # A mask's outlines never guide its training, and a viewpoint's threshold has enough to fit.
    watched = bool(judged) and head not in ("mask", "viewpoint")
    networks, curves = [], {}
    rates = RATES | {"backbone": 1e-4} if head == "viewpoint" else RATES
    schedule = lesson.schedule(len(training), _EPOCHS, _BATCH, rates)
    for number in range(1, models + 1):
        torch.manual_seed(seed := lesson.seed * models + number)
        networks.append(network := HeadNetwork(facts))
        if from_base and lesson.base:
            load_master(Averaged([network]), lesson.base)
        curves[f"model {number}"] = fit(
            network,
            head_objective(facts, training),
            replace(schedule, seed=seed),
            lesson.work / f"{head}-{number}.pt",
            merit if watched else None,
        )
    whole, notes = Averaged(networks), []
    if judged:
        facts = calibrated(facts, judged, scores := scores_of(whole))
        figures = ", ".join(f"{k} {v:.3f}" for k, v in measure(facts, judged, scores).items())
        strangers = " (all of individuals that it never learned from)" * (head == "embedder")
        notes.append(
            f"On the {len(judged):,} animals that it was tuned on{strangers}: "
            f"{figures or 'no figure, for lack of pairs from different bursts'}. That flatters it: "
            "run `trapline evaluate stages` on others."
        )
    stage = to_master(whole, facts)
    return Taught(with_space(stage) if head == "embedder" else stage, curves, notes=notes)


def calibrated(facts: HeadFacts, judged: Sequence[Animal], scores: Floats) -> HeadFacts:
    """With the boldest setting that still meets the head's aim."""

    def first_that(
        name: str, values: np.ndarray, figure: str, least: float, most: float
    ) -> HeadFacts:
        trials = [facts.model_copy(update={name: round(value, 3)}) for value in values.tolist()]
        met = (t for t in trials if least <= measure(t, judged, scores).get(figure, 1) <= most)
        return next(met, trials[-1])

    if facts.head == "viewpoint":
        return first_that("threshold", np.arange(0.75, 0.975, 0.01), "side right", _SIDES_RIGHT, 1)
    if facts.head == "census":
        return first_that("threshold", np.arange(0.5, 0.01, -0.02), "recall", _CENSUS_RECALL, 1)
    if facts.head == "region":
        return first_that("slack", np.arange(0, 0.1, 0.002), "edges cut in", 0, _EDGES_CUT)
    if facts.head == "embedder":
        same, cosines = pair_cosines(judged, scores)
        if not same.all():
            threshold = float(np.quantile(cosines[~same], 1 - _FALSE_MATCHES))
            return facts.model_copy(update={"threshold": round(min(max(threshold, 0), 0.995), 3)})
    return facts


def _animals(lesson: Lesson, head: Head) -> tuple[list[Animal], list[Animal]]:
    attribute, field = FIELDS[head]
    frames = with_travel_labels(lesson.training) if head == "viewpoint" else lesson.training
    if head == "mask":
        frames, field = [frame for frame in frames if frame.fully_boxed], "bbox"
    training = animals_with(frames, "box" if head == "mask" else attribute)
    judged = animals_with(lesson.validation, attribute)
    if not training:
        lacking = field if animals_with(frames, "box") else "bbox"
        raise TraplineError(f"no animal to train on has the field {lacking!r}")
    checked = bool(lesson.validation) and head not in ("mask", "viewpoint")
    if head in ("aoi", "census"):
        taught, held = (Counter(getattr(a.label, attribute) for a in s) for s in (training, judged))
        for answer, word in ((True, "yes"), (False, "no")):
            what = f"animals whose {field!r} is {word}"
            require(what, taught[answer], held[answer] if checked else None)
    require(f"animals with {field!r}", len(training), len(judged) if checked else None)
    return training, judged
