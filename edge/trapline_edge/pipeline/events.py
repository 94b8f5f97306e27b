"""A burst's detections, summed up as one event."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from trapline_edge.pipeline.bursts import seconds_between
from trapline_edge.pipeline.looks import Look
from trapline_edge.pipeline.selection import best_views, companions
from trapline_edge.values import Detection, Event, Finding, Frame, Kind, Portrait, Sighting
from trapline_edge.viewpoints import agreed

_URGENCY = (Kind.PERSON, Kind.VEHICLE, Kind.ANIMAL)
HINT_OF_PERSON = 0.02
"""A tenth of the usual cut: withholding a deer costs less than sending a walker."""


def summarise(burst: Sequence[tuple[Frame, Finding]], bundle: str) -> Event | None:
    occupied = [(frame, finding) for frame, finding in burst if finding.detections]
    if not occupied:
        return None
    groups: dict[tuple[Kind, int], dict[str, list[Detection]]] = defaultdict(dict)
    for frame, finding in occupied:
        for detection in finding.detections:
            groups[detection.kind, detection.taxon].setdefault(frame.key, []).append(detection)
    sightings = [_sighting(list(frames.values())) for frames in groups.values()]
    sightings.sort(key=lambda sighting: (_URGENCY.index(sighting.kind), -sighting.confidence))
    first, last = occupied[0][0].time, occupied[-1][0].time
    duration = max(0, seconds_between(first, last)) if first and last else 0
    trusted = not first or all(frame.time_trusted for frame, _ in occupied)
    return Event(first, duration, len(occupied), bundle, tuple(sightings), trusted)


def portray(
    burst: Sequence[tuple[Frame, Finding]],
    event: Event,
    looks: Sequence[Look],
    with_studies: bool = False,
) -> Portrait:
    """The frame that gave the event's lead its count."""
    lead = event.sightings[0]

    def is_lead(detection: Detection) -> bool:
        return detection.box is lead.boxes[0]

    frame, finding = max(
        (pair for pair in burst if any(map(is_lead, pair[1].detections))),
        key=lambda pair: len(pair[1].detections),
    )
    detections = tuple(sorted(finding.detections, key=lambda each: not is_lead(each)))
    # A frame that is still gated shows nothing that its neighbours lack, and is never sent.
    hints = (look.person >= HINT_OF_PERSON for look in looks if look.gated is None)
    person = any(hints) or lead.kind is Kind.PERSON
    studies = tuple(_studies(burst, person)) if with_studies else ()
    return Portrait(str(frame.path), frame.fingerprint, frame.number, detections, person, studies)


def _studies(burst: Sequence[tuple[Frame, Finding]], person: bool) -> Iterator[Portrait]:
    earlier: list[int] = []
    for frame, animal in best_views(burst):
        beside = tuple(filter(companions(burst, animal.track).__contains__, earlier))
        yield Portrait(
            str(frame.path), frame.fingerprint, frame.number, (animal,), person, (), beside
        )
        earlier.append(animal.track or 0)


def _sighting(frames: Sequence[Sequence[Detection]]) -> Sighting:
    fullest = max(frames, key=lambda frame: (len(frame), sum(each.confidence for each in frame)))
    every = [detection for frame in frames for detection in frame]
    return Sighting(
        kind=fullest[0].kind,
        taxon=fullest[0].taxon,
        count=len(fullest),
        confidence=max(detection.confidence for detection in every),
        taxon_confidence=max(detection.taxon_confidence for detection in every),
        boxes=tuple(detection.box for detection in fullest),
        viewpoint=agreed(detection.viewpoint for detection in every),
    )
