"""Labelled frames, whatever format they came from."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from trapline_edge.errors import TraplineError
from trapline_edge.taxonomy import tidy
from trapline_edge.values import BodyPart, Box, Kind, Turn
from trapline_edge.viewpoints import VIEWPOINTS, Viewpoint

EMPTY = frozenset({"empty", "blank", "nothing", "none", "background", "discard", "false trigger"})
UNNAMED = frozenset({"animal", "unknown", "unidentified", "unidentifiable", "other", "keep"})
_GROUP_MARK = re.compile(r" (sp|spp|spec|species)\.?$")
"""As in "Sciurus sp.", which is just Sciurus."""
_PEOPLE = {"human", "humans", "person", "people", "pedestrian", "homo sapiens"}
_VEHICLES = {"vehicle", "vehicles", "car", "truck", "bus", "train", "boat", "atv"}
_VEHICLES |= {"bicycle", "motorcycle", "motorbike"}


def kind_of(name: str) -> Kind:
    name = tidy(name)
    return Kind.PERSON if name in _PEOPLE else Kind.VEHICLE if name in _VEHICLES else Kind.ANIMAL


@dataclass(frozen=True)
class Annotation:
    category: str
    box: Box | None = None
    viewpoint: str | None = None
    of_interest: bool | None = None
    """Whether it is a subject of the picture (an AoI), where the dataset says."""
    attributes: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Any other columns or fields, such as traits, by their tidied names."""
    census: bool | None = None
    region: Box | None = None
    turn: Turn | None = None
    parts: tuple[BodyPart, ...] | None = None
    """None where nobody looked for any."""
    outline: tuple[tuple[float, ...], ...] = ()
    """Polygons, each as x, y, x, y and so on in shares. Only evaluation reads them."""
    individual: str | None = None

    @property
    def kind(self) -> Kind:
        return kind_of(self.category)


@dataclass(frozen=True)
class LabelledFrame:
    path: Path
    annotations: tuple[Annotation, ...]
    """Empty when the frame is."""
    camera: str | None = None
    burst: str | None = None
    split: str | None = None
    flagged: bool = False
    """Whether its boxes are known to be incomplete."""
    model_labelled: bool = False

    @property
    def boxes(self) -> list[Box]:
        return [annotation.box for annotation in self.annotations if annotation.box]

    @property
    def fully_boxed(self) -> bool:
        return not self.flagged and len(self.boxes) == len(self.annotations)


def frame_of(path: Path, annotations: Iterable[Annotation], **facts: Any) -> LabelledFrame:
    """With names tidied, and with "empty" and its synonyms as no annotation."""
    tidied = (
        replace(each, category=_GROUP_MARK.sub("", tidy(each.category))) for each in annotations
    )
    return LabelledFrame(
        path, tuple(each for each in tidied if each.category not in EMPTY), **facts
    )


def in_shares(x: float, y: float, width: float, height: float, size: tuple[float, float]) -> Box:
    return Box(x / size[0], y / size[1], width / size[0], height / size[1])


def truth_of(value: object) -> bool | None:
    """Yes or no, however it was spelled, or None for anything else."""
    word = tidy(str(value)).removesuffix(".0")
    if word in ("1", "true", "yes", "y", "present", "x"):
        return True
    return False if word in ("0", "false", "no", "n", "absent") else None


def viewpoint_of(text: str | None) -> Viewpoint | None:
    """However it was spelled. None where there is none, or it cannot be told."""
    word = re.sub("[^a-z]", "", tidy(text or "")).replace("rear", "back")
    word = {"up": "top", "down": "bottom", "l": "left", "r": "right"}.get(word, word)
    for viewpoint in VIEWPOINTS:
        words = viewpoint.split("-")
        if word in ("".join(words), "".join(words[::-1])):
            return viewpoint
    if word in ("", "unknown", "unspecified", "none", "ignore"):
        return None
    raise TraplineError(f"the viewpoint {text!r} is not unknown, or one of {', '.join(VIEWPOINTS)}")


def split_of(name: str | None) -> str | None:
    word = tidy(name or "")
    return "val" if word in ("valid", "validation") else word.removesuffix("ing") or None


def trait_value(text: str) -> float | None:
    """1 for present, 0 for absent, 0.5 for unknown, and None where the trait does not apply."""
    if (truth := truth_of(text)) is not None:
        return float(truth)
    if tidy(text) in ("unknown", "u", "?", "0.5", "0,5"):
        return 0.5
    if tidy(text) in ("", "none", "not applicable"):
        return None
    raise TraplineError(f"the label {text!r} is not present, absent, unknown or not applicable")
