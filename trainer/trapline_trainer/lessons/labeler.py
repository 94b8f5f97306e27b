"""Training the species labeler."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch

from trapline_edge.bundle.manifest import LabelerFacts
from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import Taxon, index_by_name
from trapline_edge.values import UNNAMED, Kind
from trapline_labels import frames as labels
from trapline_trainer.fitting import fit
from trapline_trainer.lessons.lesson import FEWEST, Lesson, Taught, predict, require
from trapline_trainer.networks.classifiers import BACKBONE, CropClassifier
from trapline_trainer.networks.masters import is_trainable, load_master, to_master
from trapline_trainer.objectives.crops import MARGIN, RATES, UNFAMILIAR, Example, crop_objective

ARCHITECTURE = f"crop/{BACKBONE}"
SIZE = (160, 160)
_EPOCHS, _BATCH = 30, 48


def teach_labeler(lesson: Lesson) -> Taught:
    counts = Counter(
        each.category
        for frame in lesson.training
        for each in frame.annotations
        if each.box and each.kind is Kind.ANIMAL and each.category not in labels.UNNAMED
    )
    species = sorted(name for name, count in counts.items() if count >= FEWEST)
    if len(species) < 2:
        held = ", ".join(f"{name} {count}" for name, count in counts.most_common(5)) or "none"
        raise TraplineError(
            f"a labeler needs two species with {FEWEST} animals each to train on; there are: {held}"
        )
    taxa = _with_species(lesson.taxa, species)
    index = index_by_name(taxa)
    classes = (UNNAMED, *dict.fromkeys(index[name] for name in species))

    def examples(frames: Sequence[labels.LabelledFrame]) -> list[Example]:
        """An animal that nobody named could be of any class, so it teaches nothing."""
        return [
            Example(
                frame,
                each.box,
                classes.index(index[each.category]) if each.category in species else UNFAMILIAR,
            )
            for frame in frames
            for each in frame.annotations
            if each.box and each.category not in labels.UNNAMED
        ]

    training = examples(lesson.training)
    judged = [each for each in examples(lesson.validation) if each.target != UNFAMILIAR]
    require("named animals", len(training), len(judged) if lesson.validation else None)
    torch.manual_seed(lesson.seed)
    from_base = is_trainable(lesson.base, ARCHITECTURE)
    network = CropClassifier(len(classes), pretrained=not from_base)
    if from_base and lesson.base and isinstance(old := lesson.base.facts, LabelerFacts):
        load_master(network, lesson.base, None if old.classes == classes else "backbone.classifier")

    def accuracy(candidate: CropClassifier) -> float:
        scores = predict(candidate, (each.plain_crop(SIZE) for each in judged))
        return float(np.mean(scores.argmax(axis=1) == [each.target for each in judged]))

    curve = fit(
        network,
        crop_objective(training, SIZE, with_scenery=True),
        lesson.schedule(len(training), _EPOCHS, _BATCH, RATES),
        lesson.work / "labeler.pt",
        accuracy if judged else None,
    )
    facts = LabelerFacts(
        architecture=ARCHITECTURE,
        input_sizes=(SIZE,),
        threshold=0.9,
        classes=classes,
        margin=MARGIN,
        **lesson.provenance(from_base),
    )
    rare = sorted(set(counts) - set(species))
    notes = [f"With under {FEWEST} examples, these are taught as unfamiliar: {', '.join(rare)}."]
    return Taught(to_master(network, facts), {"accuracy": curve}, taxa, notes if rare else [])


def _with_species(taxa: Sequence[Taxon], species: Sequence[str]) -> list[Taxon]:
    """A name that the tree already has keeps its place. Others hang from the root."""
    known = index_by_name(taxa)
    if long := [name for name in species if len(name) > 100]:
        raise TraplineError(f"the class {long[0][:40]!r}… has a name of over 100 characters")
    return [*taxa, *(Taxon(name=name, parent=UNNAMED) for name in species if name not in known)]
