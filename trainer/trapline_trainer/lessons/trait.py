"""Training a trait: several models, of which the best three vote."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from trapline_edge.bundle.manifest import TraitFacts
from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import tidy
from trapline_edge.values import WHOLE_FRAME
from trapline_labels.abstention import choose_voters, outcome_of, problem_taxa
from trapline_labels.frames import Annotation, LabelledFrame, trait_value
from trapline_trainer.fitting import fit
from trapline_trainer.lessons.lesson import Lesson, Taught, predict, require
from trapline_trainer.networks.classifiers import BACKBONE, CropClassifier, Ensemble
from trapline_trainer.networks.masters import to_master
from trapline_trainer.objectives.crops import MARGIN, RATES, Example, crop_objective

Subject = Literal["crop", "frame"]

_SIZES = {"crop": (160, 160), "frame": (256, 256)}
_EPOCHS, _BATCH = 20, 32


def value_of(annotation: Annotation, trait: str) -> float | None:
    """From the field of that name, or from a class that is called present, absent or unknown."""
    if (text := annotation.attributes.get(tidy(trait))) is not None:
        return trait_value(text)
    return (
        trait_value(annotation.category)
        if annotation.category in ("present", "absent", "unknown")
        else None
    )


def teach_trait(lesson: Lesson, trait: str, subject: Subject, models: int) -> Taught:
    training, judged, dropped = _examples(lesson, trait, subject)
    judged = [each for each in judged if each.target != 0.5]
    taught, held = (Counter(each.target for each in side) for side in (training, judged))
    if not taught and not held:
        raise TraplineError(f"no label has a field called {trait!r}")
    for word, target in (("present", 1), ("absent", 0)):
        require(f"examples with {trait} {word}", taught[target], held[target])
    size, truth = _SIZES[subject], np.array([each.target == 1 for each in judged])

    def auc(candidate: CropClassifier) -> float:
        return float(roc_auc_score(truth, predict(candidate, (e.plain_crop(size) for e in judged))))

    networks, curves = [], {}
    schedule = lesson.schedule(len(training), _EPOCHS, _BATCH, RATES)
    for number in range(1, models + 1):
        torch.manual_seed(seed := lesson.seed * models + number)
        networks.append(network := CropClassifier(1))
        curves[f"AUC of model {number}"] = fit(
            network,
            crop_objective(training, size, with_scenery=False),
            replace(schedule, seed=seed),
            lesson.work / f"trait-{number}.pt",
            auc,
        )
    scores = predict(Ensemble(networks), (each.plain_crop(size) for each in judged))
    voters, thresholds = choose_voters(scores, truth)
    outcome = outcome_of(scores[:, voters], thresholds, truth)
    facts = TraitFacts(
        architecture=f"trait/{len(voters)}×{BACKBONE}",
        input_sizes=(size,),
        margin=MARGIN,
        subject=subject,
        thresholds=tuple(thresholds),
        **lesson.provenance(from_base=False),
    )
    notes = [
        f"On the {len(truth):,} examples that chose its thresholds it is {outcome.accuracy:.1%} "
        f"right and abstains on {outcome.abstained:.0%}. That flatters it: audit a fresh sample."
    ]
    notes += [f"Left out as too often unknown: {', '.join(dropped)}."] if dropped else []
    return Taught(
        to_master(Ensemble(networks[each] for each in voters), facts), curves, notes=notes
    )


def _examples(
    lesson: Lesson, trait: str, subject: Subject
) -> tuple[list[Example], list[Example], list[str]]:
    def labelled(frames: Sequence[LabelledFrame]) -> list[tuple[Example, Annotation]]:
        return [
            (Example(frame, box, value), each)
            for frame in frames
            for each in frame.annotations
            if (box := WHOLE_FRAME if subject == "frame" else each.box)
            and (value := value_of(each, trait)) is not None
        ]

    training = labelled(lesson.training)
    both = training + labelled(lesson.validation)
    dropped, kept = problem_taxa(
        [(a.attributes.get("genus"), a.attributes.get("family"), e.target == 0.5) for e, a in both]
    )
    sides: tuple[list[Example], list[Example]] = [], []
    for number in np.flatnonzero(kept).tolist():
        sides[number >= len(training)].append(both[number][0])
    return *sides, dropped
