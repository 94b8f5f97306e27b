"""Following each animal through a burst, so that all its frames agree on what it is."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trapline_edge.geometry import overlaps, to_corners
from trapline_edge.pipeline.kalman import Tracker
from trapline_edge.pipeline.looks import Candidate
from trapline_edge.taxonomy import RollUp, track_belief
from trapline_edge.values import UNNAMED, Detection, Floats, Kind

_SAME_PLACE = 0.5
_VIDEO_PATIENCE = 6
"""Three seconds, at the usual two frames a second."""


class _Track:
    def __init__(self, candidate: Candidate, roll_up: RollUp) -> None:
        self._roll_up = roll_up
        self._kind_votes = dict.fromkeys(Kind, 0.0)
        self._beliefs: Floats | None = None
        self._belief_weight, self._labelled = 0.0, 0
        self.weak = True
        self.add(candidate)

    def add(self, candidate: Candidate) -> None:
        detection = candidate.detection
        self.box = detection.box
        self.weak &= candidate.weak
        if not candidate.weak:  # so only a firm box can raise the alarm of a person or vehicle
            self._kind_votes[detection.kind] += detection.confidence
        self.kind = max(self._kind_votes, key=self._kind_votes.__getitem__)
        if candidate.beliefs is not None:
            vote = candidate.beliefs * np.float32(detection.confidence)
            self._beliefs = vote if self._beliefs is None else self._beliefs + vote
            self._belief_weight += detection.confidence
            self._labelled += 1
        self.taxon, self.taxon_confidence = UNNAMED, 0.0
        if self.kind is Kind.ANIMAL and self._beliefs is not None:
            mean = self._beliefs / np.float32(self._belief_weight)
            self.taxon, self.taxon_confidence = self._roll_up.name(
                track_belief(mean, self._labelled)
            )

    def verdict(self, detection: Detection, number: int) -> Detection:
        named = replace(detection, taxon=self.taxon, taxon_confidence=self.taxon_confidence)
        if self.kind is not Kind.ANIMAL:
            named = replace(named, viewpoint=None, anatomy=None)
        return replace(named, kind=self.kind, track=number)


def follow(
    frames: Sequence[Sequence[Candidate]], roll_up: RollUp, is_video: bool = False
) -> list[tuple[Detection, ...]]:
    """Each frame's detections, with the kind and name that their track voted for.

    At a frame a second an animal can be anywhere, so distance only ranks the matches. A new track
    starts when there are more animals than tracks, or one looks like something else. In a video
    that only settles the names: its tracks are the Kalman filter's.
    """
    tracks: list[_Track] = []
    members = []
    for candidates in frames:
        owners = [_Track(candidate, roll_up) for candidate in candidates]
        matches = _match(tracks, owners, roll_up)
        for index, candidate in enumerate(candidates):
            if index in matches:
                owners[index] = matches[index]
                owners[index].add(candidate)
            else:
                tracks.append(owners[index])
        members.append(list(zip(owners, candidates, strict=True)))
    numbers, tracker = (
        {track: n for n, track in enumerate(tracks, 1)},
        Tracker(_VIDEO_PATIENCE, sampled=True),
    )
    verdicts = []
    for frame in members:
        boxes = [each.detection.box for _, each in frame]
        own = tracker.step(boxes) if is_video else [numbers[track] for track, _ in frame]
        pairs = zip(frame, own, strict=True)
        verdicts.append(tuple(track.verdict(each.detection, n) for (track, each), n in pairs))
    return verdicts


def _match(tracks: list[_Track], arrivals: list[_Track], roll_up: RollUp) -> dict[int, _Track]:
    """The earlier track that each arrival continues, nearest pairs first."""
    if not tracks or not arrivals:
        return {}
    old, new = (to_corners([track.box for track in side]) for side in (tracks, arrivals))
    same_place = overlaps(old, new) >= _SAME_PLACE
    distances = np.abs(old[:, None] - new).sum(axis=2)
    matches: dict[int, _Track] = {}
    taken = set()
    for pair in np.argsort(distances, axis=None, kind="stable").tolist():
        row, column = divmod(pair, len(arrivals))
        if row in taken or column in matches:
            continue
        track, arrival = tracks[row], arrivals[column]
        alike = track.kind is arrival.kind and roll_up.compatible(track.taxon, arrival.taxon)
        if alike or track.weak or arrival.weak or same_place[row, column]:
            matches[column] = track
            taken.add(row)
            if len(matches) == min(len(tracks), len(arrivals)):
                break
    return matches
