"""What a bundle's manifest.json holds. docs/bundles.md describes each field."""

from pathlib import PurePosixPath
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from trapline_edge.geometry import Fit
from trapline_edge.taxonomy import MAX_TAXA, Taxon
from trapline_edge.toml_files import Deferred
from trapline_edge.values import Kind
from trapline_edge.viewpoints import VIEWPOINTS

FORMAT_VERSION = 1
TRAIT = "trait-"

_CROP_BATCHES = (1, 2, 4, 8)
"""The batch sizes that a GPU prepares for. The last bounds the memory that a herd takes."""

MASK_STRIDE = 8
PAIR_SIZE = (4, 1)
MOST_PART_NAMES = 32

Head = Literal["viewpoint", "mask", "aoi", "census", "region", "orientation", "embedder"]
HEADS: tuple[Head, ...] = get_args(Head)
_HEAD_SCORES = {"viewpoint": len(VIEWPOINTS), "region": 4, "orientation": 6}

Precision = Literal["fp32", "fp16", "int8"]
Target = Literal["cpu", "jetson"]


def _inside_bundle(name: str) -> str:
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or "\\" in name or ":" in name:
        raise ValueError(f"{name!r} is not a path inside the bundle")
    return name


FileName = Annotated[str, AfterValidator(_inside_bundle)]
TraitName = Annotated[str, Field(pattern=r"^\w[\w -]{0,63}$")]
Share = Annotated[float, Field(ge=0, le=1)]


class Credit(Deferred):
    title: str
    authors: str
    licence: str


class Comparison(Deferred):
    """What one precision lost against the float graph, on frames that did not calibrate it."""

    target: Target
    precision: Precision
    measure: str
    loss: float
    frames: PositiveInt


class Graph(Deferred):
    model: FileName
    precision: Precision
    golden: FileName


class Graphs(Deferred):
    cpu: Graph
    jetson: Graph | None = None
    master: Graph | None = None
    """The float graph that the others were exported from, and that training starts from."""


class StageFacts(Deferred):
    """What holds for a stage in whatever form it is exported."""

    architecture: str
    input_sizes: Annotated[tuple[tuple[PositiveInt, PositiveInt], ...], Field(min_length=1)]
    licence: str
    credits: tuple[Credit, ...] = ()
    comparisons: tuple[Comparison, ...] = ()

    @property
    def batches(self) -> tuple[int, ...]:
        return (1,)

    @property
    def score_count(self) -> int | None:
        """How many scores its graph must give, where that is fixed."""
        return None


class WicFacts(StageFacts):
    threshold: Share
    labels: tuple[str, ...] = ()
    """The species of each score, for a gate that has one for each."""

    @property
    def score_count(self) -> int | None:
        return len(self.labels) or None


class LocalizerFacts(StageFacts):
    threshold: Share
    fit: Fit
    weighs_motion: bool = False
    """Whether the threshold was set for scores that the burst and the scene have adjusted."""

    @property
    def score_count(self) -> int:
        return len(Kind)


class PartsFacts(LocalizerFacts):
    names: Annotated[tuple[TraitName, ...], Field(min_length=1, max_length=MOST_PART_NAMES)]
    most: tuple[PositiveInt, ...]
    """How many of each one body can have."""

    @property
    def score_count(self) -> int:
        return len(self.names)

    @model_validator(mode="after")
    def _check_counts(self) -> "PartsFacts":
        if len(self.most) != len(self.names):
            raise ValueError("'most' needs a number for each name")
        return self


class CropFacts(StageFacts):
    margin: Share
    batched: bool = True
    """Whether its graph takes more than one crop at a time."""

    @property
    def batches(self) -> tuple[int, ...]:
        return _CROP_BATCHES if self.batched else (1,)

    @property
    def marks_box(self) -> bool:
        """Whether it sees the whole frame with the box marked, and not a crop."""
        return False


class HeadFacts(CropFacts):
    head: Head | Literal["assigner"]
    threshold: Share = 0.5
    sides_only: bool = False
    """Whether a viewpoint is only ever given as left or right."""
    slack: Share = 0.0
    """How far a region's edges are moved out, as a share of the crop."""
    length: Annotated[int, Field(ge=1, le=4096)] | None = None
    """Of an embedding."""
    space: Annotated[int, Field(ge=0, lt=2**16)] | None = None
    """Stands for an embedder's weights."""

    @property
    def marks_box(self) -> bool:
        return self.head == "aoi"

    @property
    def score_count(self) -> int:
        width, height = (side // MASK_STRIDE for side in self.input_sizes[0])
        if self.head == "mask":
            return width * height
        return self.length or _HEAD_SCORES.get(self.head, 1)


class LabelerFacts(CropFacts):
    threshold: Annotated[float, Field(gt=0.5, le=1)]
    classes: Annotated[tuple[Annotated[int, Field(ge=0)], ...], Field(min_length=1)]
    """The taxon of each score."""
    temperature: Annotated[float, Field(ge=0.1, le=10)] = 1.0

    @property
    def score_count(self) -> int:
        return len(self.classes)


class TraitFacts(CropFacts):
    subject: Literal["crop", "frame"]
    thresholds: Annotated[tuple[tuple[Share, Share], ...], Field(min_length=1)]
    """For each model of the ensemble: absent up to the first, present from the second."""

    @property
    def score_count(self) -> int:
        return len(self.thresholds)


class Stage(StageFacts):
    graphs: Graphs
    ranges: FileName | None = None

    def files(self) -> set[str]:
        names = {name for _, graph in self.graphs if graph for name in (graph.model, graph.golden)}
        return names | {self.ranges} if self.ranges else names

    def facts(self) -> StageFacts:
        kind: type[StageFacts] = type(self).__bases__[0]
        return kind.model_validate(self.model_dump(exclude={"graphs", "ranges"}))


class WicStage(WicFacts, Stage):
    pass


class LocalizerStage(LocalizerFacts, Stage):
    pass


class LabelerStage(LabelerFacts, Stage):
    pass


class TraitStage(TraitFacts, Stage):
    pass


class HeadStage(HeadFacts, Stage):
    pass


class PartsStage(PartsFacts, Stage):
    pass


class Stages(Deferred):
    wic: WicStage | None = None
    localizer: LocalizerStage | None = None
    labeler: LabelerStage | None = None
    viewpoint: HeadStage | None = None
    mask: HeadStage | None = None
    aoi: HeadStage | None = None
    census: HeadStage | None = None
    region: HeadStage | None = None
    orientation: HeadStage | None = None
    embedder: HeadStage | None = None
    parts: PartsStage | None = None
    assigner: HeadStage | None = None
    traits: dict[TraitName, TraitStage] = Field(default_factory=dict)

    def present(self) -> dict[str, Stage]:
        """By name. A trait's is its own after `TRAIT`."""
        traits = {TRAIT + name: stage for name, stage in self.traits.items()}
        return {name: stage for name, stage in self if isinstance(stage, Stage)} | traits

    def heads(self) -> dict[str, HeadStage]:
        return {name: stage for name, stage in self if name in HEADS and stage}

    @model_validator(mode="after")
    def _check_heads(self) -> "Stages":
        if bool(self.parts) != bool(self.assigner):
            raise ValueError("parts and assigner go together")
        for name, stage in self:
            if isinstance(stage, HeadStage) and stage.head != name:
                raise ValueError(f"its {name} is a {stage.head} head")
        return self


class Manifest(Deferred):
    format_version: Literal[1] = 1
    name: str
    card: FileName
    stages: Stages
    taxa: Annotated[tuple[Taxon, ...], Field(min_length=1, max_length=MAX_TAXA)]
    files: dict[FileName, str]
    """SHA-256 of every other file."""

    @model_validator(mode="after")
    def _check_references(self) -> "Manifest":
        stages = self.stages.present()
        if not stages:
            raise ValueError("it has no stage")
        for name in {self.card}.union(*(stage.files() for stage in stages.values())):
            if name not in self.files:
                raise ValueError(f"{name} has no hash under 'files'")
        for index, taxon in enumerate(self.taxa):
            if (taxon.parent is None) != (index == 0) or (taxon.parent or 0) >= max(index, 1):
                raise ValueError(f"taxon {taxon.name!r} must follow its parent, after one root")
        if self.stages.labeler and max(self.stages.labeler.classes) >= len(self.taxa):
            raise ValueError("the labeler has a class that is not among the taxa")
        return self
