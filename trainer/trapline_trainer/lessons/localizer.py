"""Training the localizer."""

from collections.abc import Sequence

import torch

from trapline_edge.bundle.manifest import LocalizerFacts
from trapline_edge.errors import TraplineError
from trapline_edge.geometry import Placement, size_of
from trapline_edge.pipeline.stages import decode_boxes, decode_detections
from trapline_edge.values import Detection, Kind, Pixels
from trapline_export.writer import StageDraft
from trapline_labels.scoring import ap50
from trapline_trainer.fitting import fit
from trapline_trainer.lessons.lesson import Lesson, Taught, require
from trapline_trainer.networks.localizer import Localizer
from trapline_trainer.networks.masters import is_trainable, load_master, to_master
from trapline_trainer.objectives.localizer import RATES, localizer_objective
from trapline_trainer.pictures import load

ARCHITECTURE = "localizer/yolox-tiny-relu"
SIZES = ((416, 320), (416, 288), (448, 256), (416, 416), (320, 416), (256, 448))
_EPOCHS, _BATCH = 15, 16
_MOST_JUDGED = 300
_BOLDER = 5
_UNCALIBRATED_CUT = 0.2


def teach_localizer(
    lesson: Lesson, network: Localizer | None = None, names: Sequence[str] = ()
) -> Taught:
    """From the base's master, unless a `network` is given. `names` stand in for the kinds."""
    training = [frame for frame in lesson.training if frame.fully_boxed]
    judged = [frame for frame in lesson.validation if frame.fully_boxed]
    counts = [sum(bool(frame.boxes) for frame in side) for side in (training, judged)]
    require("frames with boxes", counts[0], counts[1] if lesson.validation else None)
    judged = judged[:: 1 + len(judged) // _MOST_JUDGED]
    provenance = {"licence": lesson.licence, "credits": lesson.credits}
    if not network:
        network = starting_network(lesson.base)
        provenance = lesson.provenance(from_base=True)

    def average_precision(candidate: Localizer) -> float:
        found = [find(candidate, load(frame.path), 0.02) for frame in judged]
        return ap50([frame.boxes for frame in judged], found)

    # Parts are new to it, so it has more to learn and less to keep.
    rates = {prefix: rate * _BOLDER for prefix, rate in RATES.items()} if names else RATES
    batch = _BATCH // 2 if names else _BATCH
    curve = fit(
        network,
        localizer_objective(training, names),
        lesson.schedule(len(training), _EPOCHS, batch, rates),
        lesson.work / "localizer.pt",
        average_precision if judged else None,
    )
    facts = LocalizerFacts.model_validate(
        {"architecture": ARCHITECTURE, "input_sizes": SIZES, "threshold": _UNCALIBRATED_CUT}
        | {"fit": "letterbox", "weighs_motion": True}
        | provenance
    )
    skipped = len(lesson.training) - len(training)
    notes = [f"{skipped:,} occupied frames lack boxes, and were not used."] if skipped else []
    return Taught(to_master(network, facts), {"AP50": curve}, notes=notes)


def starting_network(base: StageDraft | None, classes: int | None = None) -> Localizer:
    """With new outputs, if it is to tell `classes` apart and not the kinds."""
    if not (base and is_trainable(base, ARCHITECTURE)):
        raise TraplineError(
            "the base's localizer is not one that Trapline trains: use it as --teacher"
        )
    load_master(network := Localizer(), base)
    if classes:
        network.renew_kinds(classes)
    return network


@torch.no_grad()
def find(network: Localizer, pixels: Pixels, cut: float) -> list[Detection]:
    placement = Placement.choose(size_of(pixels), SIZES, "letterbox")
    image = torch.from_numpy(placement.apply(pixels)[None]).to(next(network.parameters()).device)
    corners, scores = (each[0].cpu().numpy() for each in network(image))
    decode = decode_detections if scores.shape[1] == len(Kind) else decode_boxes
    return decode(placement.to_frame(corners), scores, cut)
