"""Training the whole-image classifier."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from trapline_edge.bundle.manifest import WicFacts
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import resize
from trapline_edge.values import Floats
from trapline_labels.frames import LabelledFrame
from trapline_trainer.fitting import fit
from trapline_trainer.lessons.lesson import Lesson, Taught, predict, require
from trapline_trainer.networks.classifiers import BACKBONE, WholeImageClassifier
from trapline_trainer.networks.masters import is_trainable, load_master, to_master
from trapline_trainer.objectives.wic import RATES, wic_objective
from trapline_trainer.pictures import load

ARCHITECTURE = f"wic/{BACKBONE}"
_SIZE = (256, 192)
_EPOCHS, _BATCH = 40, 32


def teach_wic(lesson: Lesson, per_species: bool = False) -> Taught:
    sides = lesson.training, lesson.validation
    taught, judged = (Counter(bool(frame.annotations) for frame in side) for side in sides)
    for what, occupied in (("empty frames", False), ("occupied frames", True)):
        require(what, taught[occupied], judged[occupied] if judged else None)
    # Every category gets a score, however rare: the gate discards what has none.
    species = sorted({each.category for frame in lesson.training for each in frame.annotations})
    if per_species and len(species) < 2:
        raise TraplineError(
            f"--per-species needs two classes or more, and there is only {species[0]!r}"
        )
    species = species if per_species else []

    torch.manual_seed(lesson.seed)
    from_base = is_trainable(lesson.base, ARCHITECTURE)
    network = WholeImageClassifier(len(species) or 1, pretrained=not from_base)
    if from_base and lesson.base and isinstance(old := lesson.base.facts, WicFacts):
        load_master(network, lesson.base, skip=None if list(old.labels) == species else "cells")

    def auc(candidate: WholeImageClassifier) -> float:
        scores = predict(
            candidate, (resize(load(frame.path), _SIZE) for frame in lesson.validation)
        )
        return gate_auc(lesson.validation, species, scores)

    curve = fit(
        network,
        wic_objective(lesson.training, species, _SIZE),
        lesson.schedule(len(lesson.training), _EPOCHS, _BATCH, RATES),
        lesson.work / "wic.pt",
        auc if lesson.validation else None,
    )
    facts = WicFacts(
        architecture=ARCHITECTURE,
        input_sizes=(_SIZE,),
        threshold=0.5,
        labels=tuple(species),
        **lesson.provenance(from_base),
    )
    return Taught(to_master(network, facts), {"AUC": curve})


def gate_auc(frames: Sequence[LabelledFrame], species: Sequence[str], scores: Floats) -> float:
    """Of keeping or discarding, averaged with each species' own, which takes longer to learn."""
    shown = [{each.category for each in frame.annotations} for frame in frames]
    tasks = [(list(map(bool, shown)), scores.max(axis=1))]
    tasks += [([name in each for each in shown], scores[:, n]) for n, name in enumerate(species)]
    return float(np.mean([roc_auc_score(truth, said) for truth, said in tasks if any(truth)]))
